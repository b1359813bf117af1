#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "device/device.h"

namespace trainyard {

/// One sequence's part of a forward pass. Its new tokens are the next `count` rows of the pass's activations.
struct CachedSequence {
  std::int64_t first = 0;   ///< The cache row of its position 0.
  std::int64_t cached = 0;  ///< Positions that are already in the cache.
  std::int64_t count = 0;   ///< New tokens: one while decoding, or many in a prefill.

  [[nodiscard]] std::int64_t length() const { return cached + count; }
};

/// Where a forward pass's tokens are in the KV cache. It is the same for every layer.
struct CacheIndex {
  std::vector<CachedSequence> sequences;

  // Defined only on a GPU.
  Tensor rows;  ///< The cache row of each new token.
  // The variable-length kernels' cu_seqlens and key counts, in int32. They list all sequences for the first KV head,
  // then all for the next, as if the heads lay end to end.
  Tensor query_starts;
  Tensor key_starts;
  Tensor key_lengths;

  /// `layer` is any layer of the cache.
  static CacheIndex of(std::vector<CachedSequence> sequences, const Tensor& layer);
};

/// Consecutive cache rows to copy.
struct RowCopy {
  std::int64_t from = 0;
  std::int64_t to = 0;
  std::int64_t count = 0;
};

/// The preallocated keys and values of all sequences. A layer is one contiguous tensor of [2·num_kv_heads, rows,
/// head_dim] in the compute dtype: the key heads, then the value heads. A sequence has consecutive rows, one for each
/// position. Rows that were never written hold any bits, including NaN.
class KvCache {
 public:
  /// Holds the layers from `first_layer` up to `end_layer`, and starts with no rows.
  KvCache(std::size_t first_layer, std::size_t end_layer, std::int64_t num_kv_heads, std::int64_t head_dim,
          const at::TensorOptions& options);

  [[nodiscard]] const Tensor& layer(std::size_t index) const { return layers_[index - first_layer_]; }
  [[nodiscard]] CacheIndex index(std::vector<CachedSequence> sequences) const;

  /// Reallocates one layer at a time, and copies `kept` from the old rows to the new.
  void resize(std::int64_t rows, std::span<const RowCopy> kept);
  /// Reads all sources before it writes, so the copies may overlap.
  void copy(std::span<const RowCopy> copies);

 private:
  std::size_t first_layer_;
  std::vector<Tensor> layers_;
};

}  // namespace trainyard
