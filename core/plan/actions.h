#pragma once

#include <cstdint>
#include <vector>

#include "plan/plan.h"

// What the executor does, in order. A list depends on the plan and the number of micro-batches, never on the data, so
// all ranks issue the same collectives in the same order.

namespace trainyard {

enum class ActionKind : std::uint8_t {
  // On a block, for one micro-batch.
  kInfer,      ///< Forward, keeping nothing.
  kStash,      ///< Forward, keeping only the inputs, for kRecompute.
  kForward,    ///< Forward, keeping what kBackward needs.
  kRecompute,  ///< Forward again from the stashed inputs, keeping what kBackward needs.
  kBackward,
  kLoss,    ///< The head's forward and backward in one.
  kScore,   ///< The head's loss and hits, with no backward.
  kLogits,  ///< The head's logits.

  // On a chunk.
  kOpenGradient,  ///< Gives it a whole gradient of zeros.
  kStartReduce,   ///< Starts summing that over the ranks.
  kFinishReduce,  ///< Waits for the sum. Where gradients are sharded, adds it to the shard and frees the whole.
};

struct Action {
  ActionKind kind = ActionKind::kInfer;
  std::size_t target = 0;  ///< A block or a chunk.
  std::size_t micro_batch = 0;

  bool operator==(const Action&) const = default;
};

using Actions = std::vector<Action>;

/// Leaves each chunk with the step's gradient, summed over micro-batches and ranks.
Actions training_actions(const Plan& plan, std::size_t micro_batches);

/// Forward only, ending each micro-batch with `head`: kScore or kLogits.
Actions inference_actions(const Plan& plan, std::size_t micro_batches, ActionKind head);

}  // namespace trainyard
