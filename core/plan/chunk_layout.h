#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "model/model_spec.h"
#include "plan/stages.h"

// How parameters are packed into flat chunks, which are the unit of sharding, communication and offload.

namespace trainyard {

/// The half-open range [begin, end) of elements.
struct Range {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  [[nodiscard]] std::int64_t size() const { return end - begin; }
  /// Returns the intersection, which may be empty.
  [[nodiscard]] Range overlap(Range other) const {
    const std::int64_t first = std::max(begin, other.begin);
    return {first, std::max(first, std::min(end, other.end))};
  }
  [[nodiscard]] Range relative_to(std::int64_t origin) const { return {begin - origin, end - origin}; }
  bool operator==(const Range&) const = default;
};

/// Which state a ZeRO stage shards over the data-parallel ranks. The rest is replicated.
struct Sharding {
  std::int64_t ranks = 1;
  bool optimizer = false;  ///< Master weights and optimizer state.
  bool gradients = false;
  bool weights = false;

  /// With one rank there is nothing to shard, so the ZeRO stage only decides what can be offloaded.
  static Sharding for_stage(std::int64_t zero, std::int64_t ranks, Placement placement);
};

struct ChunkSlot {
  TensorId tensor = 0;
  Range range;
};

/// One flat buffer of whole tensors, all trained or all frozen.
struct ChunkSpec {
  std::vector<ChunkSlot> contents;
  std::int64_t elements = 0;          ///< Padded to divide evenly among the ranks.
  std::int64_t decayed_elements = 0;  ///< The tensors that weight decay applies to come first.
  bool trained = false;
  Precision precision = Precision::kFp32;  ///< The compute dtype.
  std::size_t first_block = 0;
  std::size_t last_block = 0;

  /// A tied weight's chunk is on the stages of both its blocks. Every other chunk is on one stage.
  [[nodiscard]] bool is_on(Stage stage) const { return stage.holds(first_block) || stage.holds(last_block); }
  [[nodiscard]] bool is_shared_by(Stage stage) const { return stage.holds(first_block) != stage.holds(last_block); }
  [[nodiscard]] std::int64_t weight_bytes() const { return elements * element_bytes(precision); }
  [[nodiscard]] std::int64_t gradient_bytes() const { return elements * element_bytes(Precision::kFp32); }

  /// Returns the rank's shard. All shards have the same size.
  [[nodiscard]] Range shard(std::int64_t rank, std::int64_t ranks) const {
    return {elements / ranks * rank, elements / ranks * (rank + 1)};
  }
};

/// Fills chunks of up to `chunk_elements` in block order. A larger group or a tied tensor gets its own chunk. Adapters
/// are kept in fp32, and the 32-bit words of quantized tensors are treated as fp32.
std::vector<ChunkSpec> lay_out_chunks(const ModelSpec& model, const std::vector<Stage>& stages, Precision precision,
                                      std::int64_t chunk_elements, std::int64_t ranks);

/// Returns the chunk size that leaves the least unused space, between a minimum that depends on the model and twice
/// that minimum. Unused space is not allocated, but chunks of similar size can reuse each other's memory.
std::int64_t search_chunk_size(const ModelSpec& model, const std::vector<Stage>& stages);

}  // namespace trainyard
