#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "data/packing.h"
#include "model/costs/block_costs.h"
#include "model/model_spec.h"
#include "plan/chunk_layout.h"
#include "plan/stages.h"
#include "plan/workload.h"
#include "recipe/choices.h"
#include "recipe/optimizer_settings.h"
#include "recipe/parallel_settings.h"
#include "system/rank_device.h"

namespace trainyard {

/// One rank's memory at the moment when that on its device is at its peak, by part. On the CPU the total is the
/// process's resident size. On a GPU it is the tensors, and RankDevice reserves the rest.
struct MemoryEstimate {
  std::int64_t weights = 0;
  std::int64_t gradients = 0;
  std::int64_t optimizer = 0;
  std::int64_t activations = 0;
  std::int64_t buffers = 0;   ///< Chunks in flight, logits, and copies made for a product.
  std::int64_t host = 0;      ///< What placement keeps off the device. Not part of the total.
  std::int64_t snapshot = 0;  ///< On the CPU: the copy that a checkpoint is written from.
  std::int64_t waste = 0;     ///< On the CPU: the gaps between tensors.
  std::int64_t runtime = 0;   ///< On the CPU: all that is no tensor.

  [[nodiscard]] std::int64_t states() const { return weights + gradients + optimizer; }
  [[nodiscard]] std::int64_t tensors() const { return states() + activations + buffers; }
  [[nodiscard]] std::int64_t overhead() const { return waste + runtime; }
  [[nodiscard]] std::int64_t total() const { return tensors() + snapshot + overhead(); }
};

/// What the ranks of one stage need.
struct StageMemory {
  std::int64_t least_budget = 0;   ///< The fewest bytes of chunks on the device that a step can do with.
  std::int64_t budget = 0;         ///< Under placement auto, a forecast of what the first step will find.
  std::int64_t working_bytes = 0;  ///< The peak of all that is not a chunk.
  MemoryEstimate peak;
};

/// Of a typical step, on the rank that has the most to do.
struct StepEstimate {
  std::int64_t link_bytes = 0;  ///< Sent to other ranks.
  double seconds = 0;           ///< From assumed speeds. 0 on the CPU.
};

/// How a recipe is laid out. The engine executes this and `trainyard check` reports it, so the two cannot disagree.
struct Plan {
  ModelSpec model;
  Precision precision = Precision::kFp32;
  RankDevice device;
  std::vector<BlockCost> costs;
  std::vector<Stage> stages;
  std::int64_t zero = 0;
  Sharding sharding;
  bool reduces_in_bf16 = false;
  /// Of whole gradients that may be in reductions while blocks compute. One chunk's always may.
  std::int64_t reducing_bytes = 0;
  Placement placement = Placement::kDevice;
  std::vector<ChunkSpec> chunks;
  std::vector<std::vector<std::size_t>> block_chunks;  ///< The chunks that each block uses.
  std::int64_t moments = 0;                            ///< For each trained element.
  Precision moment_precision = Precision::kFp32;
  std::vector<bool> recomputed;  ///< By block.
  PackingLimits packing;
  std::int64_t heaviest_micro_batch = 0;  ///< In rows.

  std::int64_t steps = 0;
  std::int64_t held_data_bytes = 0;
  std::int64_t parameters = 0;
  std::int64_t trainable_parameters = 0;
  std::int64_t checkpoint_bytes = 0;
  std::int64_t snapshot_bytes = 0;  ///< Of a rank's copy of its part of one. 0 if saves must do without.
  std::vector<StageMemory> memory;  ///< By stage.
  StepEstimate step;

  /// Of the stage that needs the most.
  [[nodiscard]] MemoryEstimate peak() const;
  [[nodiscard]] std::int64_t host_bytes() const;
  /// That, the process itself, and on the CPU its tensors. A snapshot is left out, since a run can do without.
  [[nodiscard]] std::int64_t all_host_bytes() const;
  [[nodiscard]] std::int64_t least_budget() const;
  /// On the stage that has the most.
  [[nodiscard]] std::int64_t recomputed_layers() const;
  /// The one that may share a tied weight with the last. An audio encoder can fill those before it.
  [[nodiscard]] std::size_t embedding_stage() const;
};

/// The values that an optimizer keeps for each trained element, as PyTorch names them.
std::vector<std::string> moment_names(const OptimizerSettings& optimizer);

/// `recipe` is resolved (plan/device_choice.h). Throws SettingError for stages or a budget that do not suit the model.
Plan make_plan(const Recipe& recipe, const ModelSpec& model, const Workload& workload, const RankDevice& device);

/// For one process that only computes with the model: every tensor is frozen.
Plan make_inference_plan(ModelSpec model, Precision precision, const Backend& backend);

}  // namespace trainyard
