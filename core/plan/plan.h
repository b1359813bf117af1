#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "data/packing.h"
#include "plan/chunk_layout.h"
#include "plan/model_spec.h"
#include "recipe/recipe.h"

namespace trainyard {

/// The fused loss computes logits for as many tokens at a time as fit in this many elements.
constexpr std::int64_t kLogitsChunkElements = std::int64_t{1} << 25;

/// One rank's memory at its peak, by part.
struct MemoryEstimate {
  std::int64_t weights = 0;
  std::int64_t gradients = 0;
  std::int64_t optimizer = 0;
  std::int64_t activations = 0;
  std::int64_t buffers = 0;

  [[nodiscard]] std::int64_t total() const { return weights + gradients + optimizer + activations + buffers; }
};

/// How a recipe is laid out. The engine executes this and `trainyard check` reports it, so the two cannot disagree.
struct Plan {
  ModelSpec model;
  Precision precision = Precision::kFp32;
  Sharding sharding;
  std::vector<ChunkSpec> chunks;
  bool recompute = false;
  PackingLimits packing;

  std::int64_t steps = 0;
  std::int64_t parameters = 0;
  std::int64_t trainable_parameters = 0;
  std::int64_t checkpoint_bytes = 0;
  MemoryEstimate memory;
};

/// What a plan needs to know of the data and the machine.
struct Workload {
  std::int64_t steps = 0;
  std::int64_t longest_sample = 0;
  std::int64_t bytes_per_rank = 0;
};

/// The fp32 values that an optimizer keeps for each trained element, as PyTorch names them.
std::vector<std::string> moment_names(OptimizerType type);

/// `recipe` is resolved (plan/hardware.h).
Plan make_plan(const Recipe& recipe, const ModelSpec& model, const Workload& workload);

/// For one process that only computes with the model: every tensor is frozen.
Plan make_inference_plan(ModelSpec model, Precision precision);

}  // namespace trainyard
