#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include <map>
#include "device/device.h"

namespace trainyard {

/// One sequence's part of a forward pass. Its new tokens are the next `count` rows of the pass's activations.
struct CachedSequence {
  std::int64_t first = 0;   ///< The cache row of its position 0.
  std::int64_t cached = 0;  ///< Positions that are already in the cache.
  std::int64_t count = 0;   ///< New tokens: one while decoding, or many in a prefill.
  std::int64_t slot = 0;    ///< The row of its recurrent states.

  [[nodiscard]] std::int64_t length() const { return cached + count; }
};

/// Where a forward pass's tokens are in the KV cache. It is the same for layers with as many KV heads.
struct CacheIndex {
  std::vector<CachedSequence> sequences;

  // Defined only on a GPU.
  Tensor rows;  ///< The cache row of each new token.
  // The variable-length kernels' cu_seqlens and key counts, in int32. They list all sequences for the first KV head,
  // then all for the next, as if the heads lay end to end.
  Tensor query_starts;
  Tensor key_starts;
  Tensor key_lengths;

  static CacheIndex of(std::vector<CachedSequence> sequences, const Tensor& layer);
};

/// Consecutive cache rows to copy.
struct RowCopy {
  std::int64_t from = 0;
  std::int64_t to = 0;
  std::int64_t count = 0;
};

/// Copies of keys and values, whose rows are tokens, and of recurrent states, whose rows are slots.
struct CacheCopies {
  std::vector<RowCopy> tokens;
  std::vector<RowCopy> states;
};

/// What a stage's layers keep of all sequences, preallocated. Rows that were never written hold any bits, including
/// NaN. Layers that share their keys and values have one id.
class KvCache {
 public:
  /// `options` has the compute dtype. The cache starts with no layers and no rows.
  explicit KvCache(const at::TensorOptions& options) : options_(options) {}

  void add_layer(std::size_t id, std::int64_t num_kv_heads, std::int64_t head_dim);
  void add_states(std::size_t id, std::int64_t elements);

  /// Contiguous [2·num_kv_heads, rows, head_dim]: the key heads, then the value heads. A sequence has consecutive rows,
  /// one for each position.
  [[nodiscard]] const Tensor& layer(std::size_t id) const { return layers_.at(id); }
  /// A recurrent layer's [slots, elements], in fp32. A sequence with nothing cached must ignore its row's contents.
  [[nodiscard]] const Tensor& states(std::size_t id) const { return states_.at(id); }

  /// A place for a value that depends only on the weights, such as DoRA's norms. Like the keys, it is valid until the
  /// weights change.
  [[nodiscard]] Tensor& memo(std::size_t key) const { return memos_[key]; }

  /// Sets the sequences of the next forward pass.
  void begin_pass(std::vector<CachedSequence> sequences);
  [[nodiscard]] const std::vector<CachedSequence>& sequences() const { return sequences_; }
  [[nodiscard]] const CacheIndex& index(std::size_t id) const { return indices_.at(layer(id).size(0)); }

  /// Reallocates one layer at a time, and copies `kept` from the old rows to the new.
  void resize(std::int64_t rows, std::int64_t slots, const CacheCopies& kept);
  /// Reads all sources before it writes, so the copies may overlap.
  void copy(const CacheCopies& copies);

 private:
  at::TensorOptions options_;
  std::map<std::size_t, Tensor> layers_;
  std::map<std::size_t, Tensor> states_;
  mutable std::map<std::size_t, Tensor> memos_;
  std::vector<CachedSequence> sequences_;
  std::map<std::int64_t, CacheIndex> indices_;  ///< By a layer's number of key and value heads.
};

}  // namespace trainyard
