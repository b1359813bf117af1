#pragma once

#include <cstdint>
#include <memory>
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

/// A breakdown of one rank's memory at its device's peak. On the CPU the total is the process's resident size. On a GPU
/// it counts only tensors, and RankDevice reserves the rest.
struct MemoryEstimate {
  std::int64_t weights = 0;
  std::int64_t gradients = 0;
  std::int64_t optimizer = 0;
  std::int64_t activations = 0;
  std::int64_t buffers = 0;   ///< Chunks in flight, logits, the KV cache, and temporary copies for matmuls.
  std::int64_t host = 0;      ///< Offloaded state. Not part of the total.
  std::int64_t snapshot = 0;  ///< On the CPU: the copy that a checkpoint is written from.
  std::int64_t waste = 0;     ///< On the CPU: heap fragmentation.
  std::int64_t runtime = 0;   ///< On the CPU: everything except tensors.
  std::int64_t teacher = 0;   ///< A teacher's weights.

  [[nodiscard]] std::int64_t states() const { return weights + gradients + optimizer; }
  [[nodiscard]] std::int64_t tensors() const { return states() + teacher + activations + buffers; }
  [[nodiscard]] std::int64_t overhead() const { return waste + runtime; }
  [[nodiscard]] std::int64_t total() const { return tensors() + snapshot + overhead(); }
};

/// The memory that each rank of one stage needs.
struct StageMemory {
  std::int64_t min_budget = 0;     ///< The min bytes of chunks on the device that a step needs.
  std::int64_t budget = 0;         ///< For chunks. Under placement auto, an estimate that the first step corrects.
  std::int64_t working_bytes = 0;  ///< A step's peak of everything except chunks.
  MemoryEstimate peak;
};

/// The estimated cost of a typical step on the busiest rank.
struct StepEstimate {
  std::int64_t link_bytes = 0;  ///< Sent to other ranks.
  double seconds = 0;           ///< From assumed speeds. 0 on the CPU.
};

/// What one rank may hold while it generates. All zero in a run that never does.
struct GenerationLimits {
  std::int64_t sequences = 0;     ///< Decoded at once.
  std::int64_t cache_tokens = 0;  ///< In the KV cache, over all sequences.
  std::int64_t pass_tokens = 0;   ///< In one forward pass. At least `sequences`.
  /// Set aside for ZeRO 3's weights to stay gathered, whether or not a training step leaves that much memory behind.
  std::int64_t gathered_bytes = 0;
};

/// How a recipe is laid out on its devices: stages, chunks, ZeRO, micro-batches and the memory that results. The engine
/// executes the same Plan that `trainyard check` reports, so the two cannot disagree.
struct Plan {
  ModelSpec model;
  Precision precision = Precision::kFp32;
  RankDevice device;
  std::vector<BlockCost> costs;
  std::vector<Stage> stages;
  std::int64_t zero = 0;
  Sharding sharding;
  bool reduces_in_bf16 = false;
  /// Max bytes of full gradients whose reduction overlaps with compute. One chunk is always allowed.
  std::int64_t reducing_bytes = 0;
  Placement placement = Placement::kDevice;
  std::vector<ChunkSpec> chunks;
  std::vector<std::vector<std::size_t>> block_chunks;  ///< The chunks that each block uses.
  std::int64_t moments = 0;                            ///< Optimizer state tensors per parameter.
  Precision moment_precision = Precision::kFp32;
  std::vector<bool> recomputed;  ///< By block.
  PackingLimits packing;
  std::int64_t heaviest_micro_batch = 0;  ///< In rows.
  GenerationLimits generation;
  /// For distillation: the frozen teacher, on the same ranks and with as many stages. `memory` includes it.
  std::shared_ptr<const Plan> teacher;
  /// With a teacher: all that a rank takes at once, since it keeps the teacher's hidden state for each loss row.
  Load step_share;
  Load validation_share;

  std::int64_t steps = 0;
  std::int64_t held_data_bytes = 0;
  std::int64_t parameters = 0;
  std::int64_t trainable_parameters = 0;
  std::int64_t checkpoint_bytes = 0;
  std::int64_t snapshot_bytes = 0;  ///< Per rank, for background saves. 0 if there is no memory for a snapshot.
  std::vector<StageMemory> memory;  ///< By stage.
  StepEstimate step;

  /// Returns the estimate of the stage that needs the most memory.
  [[nodiscard]] MemoryEstimate peak() const;
  /// Returns the max bytes that a rank offloads.
  [[nodiscard]] std::int64_t host_bytes() const;
  /// Returns host_bytes() plus the process itself and, on the CPU, its tensors. Excludes the optional snapshot.
  [[nodiscard]] std::int64_t all_host_bytes() const;
  [[nodiscard]] std::int64_t min_budget() const;
  /// Returns the max over the stages.
  [[nodiscard]] std::int64_t recomputed_layers() const;
  /// Returns the stage that holds the token embedding. Earlier stages, if any, hold an audio encoder.
  [[nodiscard]] std::size_t embedding_stage() const;
};

/// Returns the names of the optimizer's state tensors, as in PyTorch.
std::vector<std::string> moment_names(const OptimizerSettings& optimizer);

/// `recipe` must be resolved (plan/device_choice.h). Throws SettingError if its stages or budget do not suit the model.
Plan make_plan(const Recipe& recipe, const ModelSpec& model, const Workload& workload, const RankDevice& device);

/// Returns a single-process plan in which every tensor is frozen, and the KV cache may fill the free memory.
Plan make_inference_plan(ModelSpec model, Precision precision, const RankDevice& device);

}  // namespace trainyard
