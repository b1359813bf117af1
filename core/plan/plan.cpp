#include "plan/plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "base/error.h"
#include "base/wording.h"
#include "plan/memory.h"
#include "plan/residence.h"
#include "recipe/recipe.h"

namespace trainyard {
namespace {

// Matrix products gain nothing from micro-batches larger than these, while activations keep growing.
constexpr std::int64_t kMostRowsOnCpu = 1024;
constexpr std::int64_t kMostRowsOnCard = 16384;

void lay_out(Plan& plan, const ParallelSettings& parallel) {
  plan.costs = block_costs(plan.model, plan.precision, plan.device);
  plan.stages = cut_into_stages(plan.costs, parallel);
  const std::int64_t size = parallel.chunk_size ? *parallel.chunk_size : search_chunk_size(plan.model, plan.stages);
  plan.chunks = lay_out_chunks(plan.model, plan.stages, plan.precision, size, plan.sharding.ranks);

  std::vector<std::size_t> chunk_of(plan.model.tensors.size());
  for (std::size_t chunk = 0; chunk < plan.chunks.size(); ++chunk) {
    for (const ChunkSlot& slot : plan.chunks[chunk].contents) chunk_of[slot.tensor] = chunk;
  }
  for (const BlockTensors& block : plan.model.blocks) {
    std::vector<std::size_t>& used = plan.block_chunks.emplace_back();
    for (const TensorGroup& group : block) {
      if (std::ranges::count(used, chunk_of[group.front()]) == 0) used.push_back(chunk_of[group.front()]);
    }
  }
}

bool rounds_moments(const OptimizerSettings& optimizer) {
  return optimizer.moments == MomentType::kBf16 && optimizer.type != OptimizerType::kSgd;
}

/// A stage's first layers, since by their backward pass the later ones have let go of theirs.
std::vector<bool> choose_recomputed(const Plan& plan, const TrainSettings& train) {
  const std::size_t head = plan.costs.size() - 1;
  std::vector<bool> recomputed(plan.costs.size());
  for (const Stage& stage : plan.stages) {
    std::int64_t left = train.recompute_layers;
    const std::size_t end = std::min(stage.end, head);
    for (std::size_t block = std::max(stage.first, plan.model.first_trained_block()); block < end; ++block) {
      recomputed[block] = train.recompute == true || (plan.costs[block].kept_bytes > 0 && left-- > 0);
    }
  }
  return recomputed;
}

/// With placement keeping as little on the device as it can.
bool has_room_for(const Plan& plan, std::int64_t rows) {
  const AudioSpec* audio = plan.model.audio();
  const std::vector<Load> loads(plan.stages.size() + 1, {rows, rows, audio != nullptr ? rows * audio->stack : 0});
  for (std::size_t stage = 0; stage < plan.stages.size(); ++stage) {
    const MemoryEstimate peak = estimate_memory(plan, choose_residence(plan, stage, 0), loads).peak;
    if (peak.total() > comfortable_bytes(plan)) return false;
  }
  return true;
}

std::int64_t automatic_rows(const Plan& plan, const Recipe& recipe, const Workload& workload) {
  std::int64_t rows = plan.device == DeviceType::kCuda ? kMostRowsOnCard : kMostRowsOnCpu;
  while (rows > workload.longest_sample() && !has_room_for(plan, rows)) rows = rows * 3 / 4;
  rows = std::max(rows, workload.longest_sample());
  if (plan.stages.size() == 1) return rows;

  // Stages wait while the pipeline fills and drains, which takes the less of a step the more micro-batches it has.
  constexpr std::int64_t kMicroBatchesPerStage = 2;
  const std::int64_t parts = kMicroBatchesPerStage * std::ssize(plan.stages) * plan.sharding.ranks;
  return std::min(rows, (recipe.train.batch_size * workload.mean_sample() + parts - 1) / parts);
}

void plan_memory(Plan& plan, const ParallelSettings& parallel, const std::vector<Load>& loads) {
  for (std::size_t stage = 0; stage < plan.stages.size(); ++stage) {
    const MemoryForecast lean = estimate_memory(plan, choose_residence(plan, stage, 0), loads);
    StageMemory& memory = plan.memory.emplace_back(
        StageMemory{.least_budget = least_budget(plan, stage), .working_bytes = lean.working_bytes});
    memory.budget = budget_beside(memory.working_bytes, plan, stage, parallel);
    memory.peak = estimate_memory(plan, choose_residence(plan, stage, memory.budget), loads).peak;
    // Its first step is taken with everything on the host.
    if (plan.placement == Placement::kAuto) memory.peak.host = lean.peak.host;
  }
  if (has_budget(plan.placement) && parallel.device_budget && *parallel.device_budget < plan.least_budget()) {
    throw SettingError(
        "parallel.device_budget",
        fmt::format("A step needs {} of chunks on the device at once. Use {} or more, or {}.",
                    describe_bytes(plan.least_budget()), plan.least_budget(),
                    plan.sharding.weights ? "a smaller parallel.chunk_size" : "let ZeRO 3 move the weights too"));
  }
}

}  // namespace

MemoryEstimate Plan::peak() const {
  return std::ranges::max(memory, {}, [](const StageMemory& stage) { return stage.peak.total(); }).peak;
}

std::int64_t Plan::host_bytes() const {
  return std::ranges::max(memory, {}, [](const StageMemory& stage) { return stage.peak.host; }).peak.host;
}

std::int64_t Plan::all_host_bytes() const { return host_bytes() + (device == DeviceType::kCuda ? 0 : peak().total()); }

std::size_t Plan::embedding_stage() const {
  const std::size_t block = model.audio() != nullptr ? model.audio()->blocks() : 0;
  return std::ranges::find_if(stages, [&](const Stage& stage) { return stage.holds(block); }) - stages.begin();
}

std::int64_t Plan::least_budget() const {
  return std::ranges::max(memory, {}, &StageMemory::least_budget).least_budget;
}

std::vector<std::string> moment_names(const OptimizerSettings& optimizer) {
  if (optimizer.type != OptimizerType::kSgd) return {"exp_avg", "exp_avg_sq"};
  if (optimizer.momentum > 0) return {"momentum_buffer"};
  return {};
}

Plan make_plan(const Recipe& recipe, const ModelSpec& model, const Workload& workload) {
  const ParallelSettings& parallel = recipe.parallel;
  Plan plan{.model = model,
            .precision = recipe.train.precision,
            .device = parallel.device,
            .sharding = Sharding::for_stage(*parallel.zero, *parallel.ranks / parallel.pipeline, parallel.placement),
            .placement = parallel.placement,
            .moments = std::ssize(moment_names(recipe.optimizer)),
            .moment_precision = rounds_moments(recipe.optimizer) ? Precision::kBf16 : Precision::kFp32,
            .steps = workload.steps,
            .device_bytes = workload.device_bytes};
  lay_out(plan, parallel);
  plan.recomputed = choose_recomputed(plan, recipe.train);
  for (const TensorSpec& tensor : model.tensors) {
    plan.parameters += tensor.elements();
    if (tensor.trained) plan.trainable_parameters += tensor.elements();
  }
  plan.checkpoint_bytes = plan.trainable_parameters * element_bytes(Precision::kFp32) * (1 + plan.moments);

  plan.packing = {.ranks = plan.sharding.ranks, .samples = recipe.train.micro_batch_size.value_or(0)};
  if (const std::optional<std::int64_t> tokens = recipe.train.micro_batch_tokens; !recipe.train.micro_batch_size) {
    plan.packing.tokens = tokens ? *tokens : automatic_rows(plan, recipe, workload);
  }
  const std::vector<Load> loads = workload.heaviest_loads(plan.packing, plan.stages.size());
  plan.heaviest_micro_batch = loads.front().rows;
  plan_memory(plan, parallel, loads);
  return plan;
}

Plan make_inference_plan(ModelSpec model, Precision precision) {
  for (TensorSpec& tensor : model.tensors) tensor.trained = false;
  Plan plan{.model = std::move(model), .precision = precision};
  lay_out(plan, {});
  return plan;
}

std::int64_t budget_beside(std::int64_t working_bytes, const Plan& plan, std::size_t stage,
                           const ParallelSettings& parallel) {
  if (plan.placement == Placement::kConst && parallel.device_budget) return *parallel.device_budget;
  const std::int64_t ceiling = parallel.device_budget.value_or(std::numeric_limits<std::int64_t>::max());
  return std::max(plan.memory[stage].least_budget, std::min(comfortable_bytes(plan) - working_bytes, ceiling));
}

}  // namespace trainyard
