#pragma once

#include <cstdint>
#include <vector>

#include "plan/offload.h"
#include "plan/plan.h"

// What the executor does, in order. A list depends on the plan and the number of micro-batches, never on the data, so
// all ranks of a stage issue the same collectives in the same order, and neighbouring stages' messages match.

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

  // With a neighbouring stage, for one micro-batch. The target is the block whose output, or its gradient, travels.
  kSendOutput,
  kReceiveOutput,
  kSendGradient,
  kReceiveGradient,

  // On a chunk.
  kStartGather,  ///< Starts bringing its whole weights to the device.
  kFinishGather,
  kRelease,       ///< Frees them.
  kOpenGradient,  ///< Gives it a whole gradient, which holds what the micro-batches before this one left.
  kStartReduce,   ///< Starts summing that over the data-parallel ranks.
  kFinishReduce,  ///< Waits for the sum, and takes it home. Where gradients are sharded, frees the whole.
  kSumTied,       ///< Adds the gradient of its copy on the other stage.
};

inline bool is_on_block(ActionKind kind) { return kind <= ActionKind::kLogits; }
inline bool is_on_chunk(ActionKind kind) { return kind >= ActionKind::kStartGather; }

struct Action {
  ActionKind kind = ActionKind::kInfer;
  std::size_t target = 0;  ///< A block or a chunk.
  std::size_t micro_batch = 0;

  bool operator==(const Action&) const = default;
};

using Actions = std::vector<Action>;

// Lists are for the ranks of the residence's stage. They begin and end with no weights gathered.

/// Leaves each chunk with the step's gradient, summed over micro-batches and ranks. Stages follow 1F1B.
Actions training_actions(const Plan& plan, const Residence& residence, std::size_t micro_batches);

/// Forward only, ending each micro-batch with `head`: kScore or kLogits.
Actions inference_actions(const Plan& plan, const Residence& residence, std::size_t micro_batches, ActionKind head);

/// The most bytes of gradients whose reductions one block's backward pass starts.
std::int64_t largest_reduction(const Plan& plan);

/// The bytes that actions have taken for a while: gathered weights, whole gradients where those are sharded, and
/// gradients' copies in bf16.
struct InFlight {
  std::int64_t weights = 0;
  std::int64_t gradients = 0;

  void follow(const Action& action, const Plan& plan);
  [[nodiscard]] std::int64_t total() const { return weights + gradients; }
};

}  // namespace trainyard
