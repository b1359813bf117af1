#include "plan/step_time.h"

#include <algorithm>
#include <cmath>

#include "plan/actions.h"
#include "plan/block_time.h"
#include "plan/generation.h"
#include "plan/rollout_limits.h"

namespace trainyard {
namespace {

using enum ActionKind;

constexpr double kCollectiveSeconds = 20e-6;
/// Bytes that Adam and the gradient norm read and write per element.
constexpr double kUpdateBytes = 34;
constexpr double kHostMemorySpeed = 20e9;

double real(std::int64_t count) { return static_cast<double>(count); }

struct Totals {
  double seconds = 0;
  double link_bytes = 0;

  void add(const Totals& more, double times = 1) {
    seconds += times * more.seconds;
    link_bytes += times * more.link_bytes;
  }
};

enum class Passes : std::uint8_t { kTraining, kForward };

/// Simulates one rank from one optimizer step to the next. Mirrors Chunks and the Executor.
class StepSimulator {
 public:
  StepSimulator(const Plan& plan, const OffloadPlan& offload_plan, const std::vector<BlockTime>& blocks)
      : plan_(plan),
        offload_plan_(offload_plan),
        blocks_(blocks),
        speeds_(plan.device.speeds),
        done_(plan.chunks.size()) {}

  Totals simulate(Passes passes, const std::vector<Load>& loads) && {
    if (passes == Passes::kForward) return run(inference_actions(plan_, offload_plan_, loads.size()), loads);
    update();
    return run(training_actions(plan_, offload_plan_, loads.size()), loads);
  }

  Totals run(const Actions& actions, const std::vector<Load>& loads) {
    for (const Action& action : actions) {
      if (is_on_chunk(action.kind)) {
        on_chunk(action);
      } else if (is_on_block(action.kind)) {
        for (const std::size_t chunk : plan_.block_chunks[action.target]) wait_for(chunk);
        compute_ += blocks_[action.target].of(action.kind, loads[action.micro_batch]);
      } else {
        on_message(action, loads[action.micro_batch]);
      }
    }
    return {compute_, link_bytes_};
  }

 private:
  /// Queues `seconds` of work on a stream, not before `earliest`. Returns when it ends.
  static double queue(double& stream, double earliest, double seconds) {
    return stream = std::max(stream, earliest) + seconds;
  }

  double send(double earliest, double bytes) {
    link_bytes_ += bytes;
    return bytes == 0 ? earliest : queue(link_, earliest, kCollectiveSeconds + bytes / speeds_.link);
  }

  void wait_for(std::size_t chunk) { compute_ = std::max(compute_, done_[chunk]); }

  [[nodiscard]] bool is_on_host(std::size_t chunk) const { return offload_plan_.shard_devices[chunk] == Tier::kHost; }
  [[nodiscard]] double owned_fraction(const ChunkSpec& chunk) const {
    return is_sharded(plan_, chunk) ? 1 / real(plan_.sharding.ranks) : 1;
  }

  void update() {
    for (std::size_t index = 0; index < plan_.chunks.size(); ++index) {
      const ChunkSpec& chunk = plan_.chunks[index];
      if (!chunk.trained || !chunk.is_on(plan_.stages[offload_plan_.stage])) continue;
      compute_ += real(chunk.elements) * owned_fraction(chunk) * kUpdateBytes /
                  (is_on_host(index) ? kHostMemorySpeed : speeds_.memory);
      if (!is_gathered(plan_, offload_plan_.shard_devices[index])) gather(index);
    }
  }

  void gather(std::size_t index) {
    const ChunkSpec& chunk = plan_.chunks[index];
    const double own = real(chunk.weight_bytes()) * owned_fraction(chunk);
    const double copied = is_on_host(index) ? queue(to_device_, compute_, own / speeds_.host) : compute_;
    done_[index] = send(copied, real(chunk.weight_bytes()) - own);
  }

  void on_chunk(const Action& action) {
    const std::size_t index = action.target;
    const ChunkSpec& chunk = plan_.chunks[index];
    const double full_bytes = real(chunk.gradient_bytes());
    const double copy = is_on_host(index) ? full_bytes * owned_fraction(chunk) / speeds_.host : 0;
    if (action.kind == kStartGather) gather(index);
    if (action.kind == kFinishReduce) wait_for(index);
    if (action.kind == kInitGradient) compute_ += full_bytes / speeds_.memory + (action.micro_batch > 0 ? copy : 0);
    if (action.kind == kAllReduceTied) compute_ = send(compute_, full_bytes * owned_fraction(chunk));
    if (action.kind != kStartReduce) return;
    if (plan_.reduces_in_bf16) compute_ += 1.5 * full_bytes / speeds_.memory;
    // An all-reduce is a reduce-scatter and an all-gather.
    const double rounds = (plan_.sharding.optimizer ? 1 : 2) * (plan_.reduces_in_bf16 ? 0.5 : 1);
    done_[index] = queue(to_host_, send(compute_, rounds * full_bytes * (1 - 1 / real(plan_.sharding.ranks))), copy);
  }

  void on_message(const Action& action, const Load& load) {
    const BlockCost& cost = plan_.costs[action.target];
    const double bytes = real((cost.rows_are_frames ? load.frames : load.rows) * cost.output_elements() *
                              element_bytes(plan_.precision));
    if (action.kind == kSendOutput || action.kind == kSendGradient) {
      link_bytes_ += bytes;
    } else {
      compute_ += kCollectiveSeconds + bytes / speeds_.link;
    }
  }

  const Plan& plan_;
  const OffloadPlan& offload_plan_;
  const std::vector<BlockTime>& blocks_;
  const DeviceSpeeds& speeds_;
  std::vector<double> done_;  ///< By chunk: when its last gather or reduction ends.
  double compute_ = 0;
  double link_ = 0;
  double to_device_ = 0;
  double to_host_ = 0;
  double link_bytes_ = 0;
};

OffloadPlan offload_plan_of(const Plan& plan, std::size_t stage) {
  // A teacher's plan has no budget.
  return make_offload_plan(plan, stage, plan.memory.empty() ? 0 : plan.memory[stage].budget);
}

Totals totals_of_stage(const Plan& plan, std::size_t stage, const std::vector<BlockTime>& blocks, Passes passes,
                       std::vector<Load> loads) {
  constexpr std::int64_t kMaxSimulated = 6;
  const OffloadPlan offload_plan = offload_plan_of(plan, stage);
  const std::int64_t skipped = std::ssize(loads) - kMaxSimulated;
  if (skipped <= 0) return StepSimulator(plan, offload_plan, blocks).simulate(passes, loads);

  // Extrapolates linearly, counting each skipped micro-batch like the middle one.
  const Load middle = loads[loads.size() / 2];
  loads.erase(loads.begin() + 1, loads.begin() + 1 + skipped);
  const Totals fewer = StepSimulator(plan, offload_plan, blocks).simulate(passes, loads);
  loads.insert(loads.begin() + 1, middle);
  const Totals one_more = StepSimulator(plan, offload_plan, blocks).simulate(passes, loads);
  return {std::lerp(fewer.seconds, one_more.seconds, real(skipped)),
          std::lerp(fewer.link_bytes, one_more.link_bytes, real(skipped))};
}

Totals totals_of(const Plan& plan, const std::vector<BlockTime>& blocks, Passes passes,
                 const std::vector<Load>& loads) {
  Totals slowest;
  double all_stages = 0;
  for (std::size_t stage = 0; stage < plan.stages.size(); ++stage) {
    const Totals own = totals_of_stage(plan, stage, blocks, passes, loads);
    slowest = {std::max(slowest.seconds, own.seconds), std::max(slowest.link_bytes, own.link_bytes)};
    all_stages += own.seconds;
  }
  // The pipeline bubble: the slowest stage idles while one micro-batch passes through all the others.
  return {slowest.seconds + (all_stages - slowest.seconds) / real(std::ssize(loads)), slowest.link_bytes};
}

/// Sampling a step's completions, if all run to their max length. A pipeline's stages take turns.
Totals totals_of_rollouts(const Plan& plan, const std::vector<BlockTime>& blocks, const Workload& workload) {
  const std::int64_t own = rollouts_per_rank(plan, workload);
  const std::int64_t sequences = plan.generation.sequences;
  const std::int64_t waves = (own + sequences - 1) / sequences;
  const Load& first = workload.first_steps.front().front();
  const std::int64_t prompt = std::max<std::int64_t>(1, workload.mean_sample() - first.loss_rows);
  // A group's prompt is read once.
  const std::int64_t groups = (own + workload.group_size - 1) / workload.group_size;
  const std::int64_t prefill = (groups * prompt + plan.generation.pass_tokens - 1) / plan.generation.pass_tokens;
  const double cached_share = real(sequences * (prompt + first.loss_rows / 2)) / real(plan.generation.cache_tokens);
  Totals sum;
  for (std::size_t stage = 0; stage < plan.stages.size(); ++stage) {
    const OffloadPlan offload_plan = offload_plan_of(plan, stage);
    const DecodingActions actions = decoding_actions(plan, offload_plan, plan.memory[stage].working_bytes);
    const auto run = [&](const Actions& list, std::int64_t rows) {
      return StepSimulator(plan, offload_plan, blocks).run(list, {{rows, sequences, 0, sequences}});
    };
    Totals token = run(actions.pass, sequences);
    token.seconds += cached_share * real(generation_memory(plan, stage).kv_cache) / plan.device.speeds.memory;
    Totals all = run(actions.start, 0);
    all.seconds = all.link_bytes / plan.device.speeds.link;
    all.add(run(actions.pass, plan.generation.pass_tokens), real(prefill));
    all.add(token, real(waves * first.loss_rows));
    sum = {sum.seconds + all.seconds, std::max(sum.link_bytes, all.link_bytes)};
  }
  return sum;
}

}  // namespace

StepEstimate estimate_step(const Plan& plan, const Workload& workload) {
  constexpr std::size_t kMaxSteps = 4;
  const std::vector<BlockTime> blocks = BlockTime::of_all(plan);
  const std::vector<BlockTime> teachers = plan.teacher ? BlockTime::of_all(*plan.teacher) : std::vector<BlockTime>();

  // An epoch's last step may be short.
  const auto is_full = [&](std::size_t step) {
    return workload.first_steps[step].size() == workload.first_steps[0].size();
  };
  Totals sum;
  std::size_t steps = 0;
  for (; steps < std::min(kMaxSteps, workload.first_steps.size()) && is_full(steps); ++steps) {
    const std::vector<Load> loads = workload.loads_of_step(steps, plan.packing);
    sum.add(totals_of(plan, blocks, Passes::kTraining, loads));
    if (workload.extra_passes > 0) sum.add(totals_of(plan, blocks, Passes::kForward, loads), workload.extra_passes);
    if (plan.teacher) sum.add(totals_of(*plan.teacher, teachers, Passes::kForward, loads));
  }
  const auto count = static_cast<double>(steps);
  if (workload.rollouts.prompts > 0) sum.add(totals_of_rollouts(plan, blocks, workload), count);
  return {std::llround(sum.link_bytes / count), plan.device.backend.is_gpu ? sum.seconds / count : 0};
}

}  // namespace trainyard
