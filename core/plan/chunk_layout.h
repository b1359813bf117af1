#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "model/model_spec.h"
#include "plan/stages.h"

namespace trainyard {

/// The elements from `begin` up to `end`.
struct Range {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  [[nodiscard]] std::int64_t size() const { return end - begin; }
  /// Has size 0 where they do not meet.
  [[nodiscard]] Range overlap(Range other) const {
    const std::int64_t first = std::max(begin, other.begin);
    return {first, std::max(first, std::min(end, other.end))};
  }
  [[nodiscard]] Range relative_to(std::int64_t origin) const { return {begin - origin, end - origin}; }
  bool operator==(const Range&) const = default;
};

/// What a ZeRO stage divides among the data-parallel ranks. Whatever is not divided, each rank holds whole.
struct Sharding {
  std::int64_t ranks = 1;
  bool optimizer = false;  ///< Masters and moments.
  bool gradients = false;
  bool weights = false;

  /// One rank has nothing to divide, so there the stage matters only as what may leave the device.
  static Sharding for_stage(std::int64_t zero, std::int64_t ranks, Placement placement);
};

struct ChunkSlot {
  TensorId tensor = 0;
  Range range;
};

/// One flat buffer of whole tensors, all trained or all frozen.
struct ChunkSpec {
  std::vector<ChunkSlot> contents;
  std::int64_t elements = 0;          ///< With padding, so that it divides evenly among the ranks.
  std::int64_t decayed_elements = 0;  ///< The tensors that weight decay applies to come first.
  bool trained = false;
  Precision precision = Precision::kFp32;  ///< Of the weights that are computed with.
  std::size_t first_block = 0;
  std::size_t last_block = 0;

  /// A tied weight's chunk is on the stages of both its blocks. Any other lies within one stage.
  [[nodiscard]] bool is_on(Stage stage) const { return stage.holds(first_block) || stage.holds(last_block); }
  [[nodiscard]] bool is_shared_by(Stage stage) const { return stage.holds(first_block) != stage.holds(last_block); }
  [[nodiscard]] std::int64_t weight_bytes() const { return elements * element_bytes(precision); }
  [[nodiscard]] std::int64_t gradient_bytes() const { return elements * element_bytes(Precision::kFp32); }

  /// The rank's equal share.
  [[nodiscard]] Range shard(std::int64_t rank, std::int64_t ranks) const {
    return {elements / ranks * rank, elements / ranks * (rank + 1)};
  }
};

/// Fills chunks of up to `chunk_elements` in block order. A larger group, or a tied tensor, gets a chunk to itself.
/// Adapters are kept in fp32, and the words of quantized tensors pass for fp32.
std::vector<ChunkSpec> lay_out_chunks(const ModelSpec& model, const std::vector<Stage>& stages, Precision precision,
                                      std::int64_t chunk_elements, std::int64_t ranks);

/// The size, between a floor that suits the model and twice that, at which its chunks leave the least room unused.
/// That room is never allocated, but chunks that fill one size can take over each other's memory.
std::int64_t search_chunk_size(const ModelSpec& model, const std::vector<Stage>& stages);

}  // namespace trainyard
