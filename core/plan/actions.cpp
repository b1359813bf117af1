#include "plan/actions.h"

#include <algorithm>
#include <deque>
#include <set>

#include "plan/gathers.h"
#include "plan/generation.h"

namespace trainyard {
namespace {

using enum ActionKind;

/// Whether no block of the stage adds to the chunk's gradient after this one.
bool completes_gradient(std::size_t block, const ChunkSpec& chunk, Stage stage) {
  return chunk.trained && (chunk.first_block == block || !stage.holds(chunk.first_block));
}

/// Builds one stage's compute, gradient and pipeline actions. with_gathers() then adds those for the weights.
class ScheduleBuilder {
 public:
  ScheduleBuilder(const Plan& plan, std::size_t stage, std::size_t micro_batches)
      : plan_(plan),
        stage_(plan.stages[stage]),
        later_stages_(plan.stages.size() - stage - 1),
        micro_batches_(micro_batches),
        head_(plan.model.blocks.size() - 1),
        first_trained_(plan.model.first_trained_block()) {}

  /// The 1F1B schedule. When two neighbouring stages each have a message for the other, the activation always goes
  /// before the gradient, so no tags, buffered sends or grouped calls are needed to avoid deadlock.
  Actions training() && {
    // Warm-up: forward passes only, one for each later stage, to fill the pipeline.
    const std::size_t warmup = std::min(later_stages_, micro_batches_);
    receive_input(0);
    for (std::size_t next = 0; next < warmup; ++next) {
      forward(next);
      receive_input(next + 1);
    }
    // Steady state: one forward pass, then the backward pass of the oldest micro-batch.
    for (std::size_t next = warmup; next < micro_batches_; ++next) {
      forward(next);
      backward(next - warmup);
      receive_input(next + 1);
      send_gradient(next - warmup);
    }
    // Cool-down: the remaining backward passes, which drain the pipeline.
    for (std::size_t oldest = micro_batches_ - warmup; oldest < micro_batches_; ++oldest) {
      backward(oldest);
      send_gradient(oldest);
    }
    finish_reductions();
    for (std::size_t chunk = 0; chunk < plan_.chunks.size(); ++chunk) {
      if (plan_.chunks[chunk].trained && plan_.chunks[chunk].is_shared_by(stage_)) add(kAllReduceTied, chunk);
    }
    return std::move(actions_);
  }

  Actions inference() && {
    for (std::size_t micro_batch = 0; micro_batch < micro_batches_; ++micro_batch) {
      receive_input(micro_batch);
      for (std::size_t block = stage_.first; block < stage_.end; ++block) {
        add(block == head_ ? kHead : kForwardNoGrad, block, micro_batch);
      }
      send_output(micro_batch);
    }
    return std::move(actions_);
  }

 private:
  void add(ActionKind kind, std::size_t target, std::size_t micro_batch = 0) {
    actions_.push_back({kind, target, micro_batch});
  }

  void receive_input(std::size_t micro_batch) {
    if (stage_.first > 0 && micro_batch < micro_batches_) add(kReceiveOutput, stage_.first - 1, micro_batch);
  }

  void send_output(std::size_t micro_batch) {
    if (later_stages_ > 0) add(kSendOutput, stage_.end - 1, micro_batch);
  }

  void send_gradient(std::size_t micro_batch) {
    if (stage_.first > first_trained_) add(kSendGradient, stage_.first - 1, micro_batch);
  }

  void forward(std::size_t micro_batch) {
    for (std::size_t block = stage_.first; block < std::min(stage_.end, head_); ++block) {
      const ActionKind kept = plan_.recomputed[block] ? kForwardStash : kForward;
      add(block < first_trained_ ? kForwardNoGrad : kept, block, micro_batch);
    }
    send_output(micro_batch);
  }

  void backward(std::size_t micro_batch) {
    if (later_stages_ > 0 && stage_.end > first_trained_) add(kReceiveGradient, stage_.end - 1, micro_batch);
    // The previous micro-batch's last reductions have overlapped with the forward pass since then.
    finish_reductions();
    // ZeRO 2 and 3 reduce after every micro-batch. ZeRO 0 and 1 accumulate locally and reduce after the last.
    const bool sharded = plan_.sharding.gradients;
    const bool reduces = sharded || micro_batch + 1 == micro_batches_;
    for (std::size_t block = stage_.end; block-- > std::max(stage_.first, first_trained_);) {
      for (const std::size_t chunk : plan_.block_chunks[block]) {
        if (plan_.chunks[chunk].trained && accumulating_.insert(chunk).second) add(kInitGradient, chunk, micro_batch);
      }
      if (plan_.recomputed[block]) add(kRecompute, block, micro_batch);
      add(block == head_ ? kLoss : kBackward, block, micro_batch);
      if (reduces) reduce_chunks_done_at(block);
    }
  }

  void reduce_chunks_done_at(std::size_t block) {
    for (const std::size_t chunk : plan_.block_chunks[block]) {
      const ChunkSpec& spec = plan_.chunks[chunk];
      if (!completes_gradient(block, spec, stage_)) continue;
      add(kStartReduce, chunk);
      accumulating_.erase(chunk);
      reducing_.push_back(chunk);
      reducing_bytes_ += spec.gradient_bytes();
      // Reductions overlap with the earlier blocks' backward passes. Limit those that hold temporary buffers.
      if (!plan_.sharding.gradients && !plan_.reduces_in_bf16) continue;
      while (reducing_.size() > 1 && reducing_bytes_ > plan_.reducing_bytes) finish_oldest_reduction();
    }
  }

  void finish_oldest_reduction() {
    add(kFinishReduce, reducing_.front());
    reducing_bytes_ -= plan_.chunks[reducing_.front()].gradient_bytes();
    reducing_.pop_front();
  }

  void finish_reductions() {
    while (!reducing_.empty()) finish_oldest_reduction();
  }

  const Plan& plan_;
  Stage stage_;
  std::size_t later_stages_;
  std::size_t micro_batches_;
  std::size_t head_;
  std::size_t first_trained_;
  Actions actions_;
  std::set<std::size_t> accumulating_;
  std::deque<std::size_t> reducing_;
  std::int64_t reducing_bytes_ = 0;
};

std::int64_t peak_gathered_bytes(const Actions& actions, const Plan& plan) {
  std::int64_t peak = 0;
  for (InFlight now; const Action& action : actions) {
    now.update(action, plan);
    peak = std::max(peak, now.weights);
  }
  return peak;
}

}  // namespace

Actions training_actions(const Plan& plan, const OffloadPlan& offload_plan, std::size_t micro_batches) {
  return with_gathers(ScheduleBuilder(plan, offload_plan.stage, micro_batches).training(), plan, offload_plan);
}

Actions inference_actions(const Plan& plan, const OffloadPlan& offload_plan, std::size_t micro_batches) {
  return with_gathers(ScheduleBuilder(plan, offload_plan.stage, micro_batches).inference(), plan, offload_plan);
}

DecodingActions decoding_actions(const Plan& plan, const OffloadPlan& offload_plan, std::int64_t working_bytes) {
  DecodingActions actions{.pass = inference_actions(plan, offload_plan, 1)};
  std::set<std::size_t> gathered;
  std::int64_t all_bytes = 0;
  for (const Action& action : actions.pass) {
    if (action.kind != kStartGather || !gathered.insert(action.target).second) continue;
    all_bytes += plan.chunks[action.target].weight_bytes();
  }
  const std::int64_t passing_bytes = peak_gathered_bytes(actions.pass, plan);
  const std::int64_t left = passing_bytes + working_bytes - generation_memory(plan, offload_plan.stage).total();
  const std::int64_t room =
      offload_plan.budget ? offload_plan.cache_bytes : std::max(left, plan.generation.gathered_bytes);
  // Unless all stay, the others need room to pass through.
  actions.gathered_bytes = all_bytes <= room ? 0 : passing_bytes;
  std::set<std::size_t> kept;
  for (const std::size_t chunk : gathered) {
    if (actions.gathered_bytes + plan.chunks[chunk].weight_bytes() > room) continue;
    actions.gathered_bytes += plan.chunks[chunk].weight_bytes();
    kept.insert(chunk);
    actions.start.insert(actions.start.end(), {{kStartGather, chunk}, {kFinishGather, chunk}});
    actions.finish.push_back({kRelease, chunk});
  }
  std::erase_if(actions.pass,
                [&](const Action& action) { return is_on_chunk(action.kind) && kept.contains(action.target); });
  return actions;
}

std::int64_t forward_gathered_bytes(const Plan& plan, const OffloadPlan& offload_plan) {
  // The second micro-batch's first weights are gathered during the first one's last block.
  return peak_gathered_bytes(inference_actions(plan, offload_plan, 2), plan);
}

std::int64_t largest_reduction(const Plan& plan) {
  std::int64_t largest = 0;
  for (const Stage& stage : plan.stages) {
    for (std::size_t block = stage.first; block < stage.end; ++block) {
      std::int64_t bytes = 0;
      for (const std::size_t chunk : plan.block_chunks[block]) {
        if (completes_gradient(block, plan.chunks[chunk], stage)) bytes += plan.chunks[chunk].gradient_bytes();
      }
      largest = std::max(largest, bytes);
    }
  }
  return largest;
}

void InFlight::update(const Action& action, const Plan& plan) {
  if (!is_on_chunk(action.kind)) return;
  const ChunkSpec& chunk = plan.chunks[action.target];
  if (action.kind == kStartGather) weights += chunk.weight_bytes();
  if (action.kind == kRelease) weights -= chunk.weight_bytes();
  if (plan.reduces_in_bf16 && action.kind == kStartReduce) gradients += chunk.gradient_bytes() / 2;
  if (plan.reduces_in_bf16 && action.kind == kFinishReduce) gradients -= chunk.gradient_bytes() / 2;
  if (!plan.sharding.gradients) return;
  if (action.kind == kInitGradient) gradients += chunk.gradient_bytes();
  if (action.kind == kFinishReduce) gradients -= chunk.gradient_bytes();
}

}  // namespace trainyard
