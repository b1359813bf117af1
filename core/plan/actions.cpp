#include "plan/actions.h"

#include <optional>

namespace trainyard {
namespace {

void add_forward_pass(Actions& actions, const Plan& plan, std::size_t micro_batch) {
  const std::size_t first_trained = plan.model.first_trained_block();
  const ActionKind kept = plan.recompute ? ActionKind::kStash : ActionKind::kForward;
  for (std::size_t block = 0; block + 1 < plan.model.blocks.size(); ++block) {
    actions.push_back({block < first_trained ? ActionKind::kInfer : kept, block, micro_batch});
  }
}

void add_block_backward(Actions& actions, const Plan& plan, std::size_t block, std::size_t micro_batch) {
  const bool is_head = block + 1 == plan.model.blocks.size();
  if (plan.recompute && !is_head) actions.push_back({ActionKind::kRecompute, block, micro_batch});
  actions.push_back({is_head ? ActionKind::kLoss : ActionKind::kBackward, block, micro_batch});
}

/// The trained chunks whose first or last block is `block`.
std::vector<std::size_t> chunks_at(const Plan& plan, std::size_t ChunkSpec::* edge, std::size_t block) {
  std::vector<std::size_t> found;
  for (std::size_t chunk = 0; chunk < plan.chunks.size(); ++chunk) {
    if (plan.chunks[chunk].trained && plan.chunks[chunk].*edge == block) found.push_back(chunk);
  }
  return found;
}

void add_backward_pass(Actions& actions, const Plan& plan, std::size_t micro_batch, bool opens, bool reduces) {
  // One reduction stays in flight while the blocks below compute, which hides it and bounds the memory it holds.
  std::optional<std::size_t> in_flight;
  const std::size_t first_trained = plan.model.first_trained_block();
  for (std::size_t block = plan.model.blocks.size(); block-- > first_trained;) {
    if (opens) {
      for (const std::size_t chunk : chunks_at(plan, &ChunkSpec::last_block, block)) {
        actions.push_back({ActionKind::kOpenGradient, chunk});
      }
    }
    add_block_backward(actions, plan, block, micro_batch);
    if (!reduces) continue;
    for (const std::size_t chunk : chunks_at(plan, &ChunkSpec::first_block, block)) {
      actions.push_back({ActionKind::kStartReduce, chunk});
      if (in_flight) actions.push_back({ActionKind::kFinishReduce, *in_flight});
      in_flight = chunk;
    }
  }
  if (in_flight) actions.push_back({ActionKind::kFinishReduce, *in_flight});
}

}  // namespace

Actions training_actions(const Plan& plan, std::size_t micro_batches) {
  Actions actions;
  for (std::size_t micro_batch = 0; micro_batch < micro_batches; ++micro_batch) {
    // A sharded gradient is whole for one backward pass only; an unsharded one accumulates through the step.
    const bool opens = plan.sharding.gradients || micro_batch == 0;
    const bool reduces = plan.sharding.gradients || micro_batch + 1 == micro_batches;
    add_forward_pass(actions, plan, micro_batch);
    add_backward_pass(actions, plan, micro_batch, opens, reduces);
  }
  return actions;
}

Actions inference_actions(const Plan& plan, std::size_t micro_batches, ActionKind head) {
  Actions actions;
  const std::size_t blocks = plan.model.blocks.size();
  for (std::size_t micro_batch = 0; micro_batch < micro_batches; ++micro_batch) {
    for (std::size_t block = 0; block < blocks; ++block) {
      actions.push_back({block + 1 == blocks ? head : ActionKind::kInfer, block, micro_batch});
    }
  }
  return actions;
}

}  // namespace trainyard
