#pragma once

#include <cstdint>
#include <vector>

#include "plan/offload.h"
#include "plan/plan.h"

// Schedules as data: the ordered lists of actions that the Executor runs. A list depends on the plan and the number of
// micro-batches, never on the data, so all ranks of a stage issue the same collectives in the same order, and the sends
// and receives of neighbouring stages match.

namespace trainyard {

enum class ActionKind : std::uint8_t {
  // Compute on a block, for one micro-batch.
  kForwardNoGrad,  ///< Forward, saving nothing.
  kForwardStash,   ///< Forward, saving only the inputs for kRecompute (activation checkpointing).
  kForward,        ///< Forward, saving the activations for kBackward.
  kRecompute,      ///< Forward again from the stashed inputs, saving the activations for kBackward.
  kBackward,
  kLoss,  ///< The head's fused forward and backward pass.
  kHead,  ///< The head's loss or logits, with no backward pass.

  // Pipeline communication for one micro-batch. The target is the block whose output or output gradient is sent.
  kSendOutput,
  kReceiveOutput,
  kSendGradient,
  kReceiveGradient,

  // ZeRO and offload, on a chunk.
  kStartGather,  ///< Starts all-gathering the full weights onto the device.
  kFinishGather,
  kRelease,        ///< Frees the full weights.
  kInitGradient,   ///< Initializes the full gradient with the sum from the earlier micro-batches.
  kStartReduce,    ///< Starts reducing the full gradient over the data-parallel ranks.
  kFinishReduce,   ///< Waits for the reduction and keeps this rank's shard. ZeRO 2 and 3 free the full gradient.
  kAllReduceTied,  ///< Sums a tied weight's gradient over its two stages.
};

inline bool is_on_block(ActionKind kind) { return kind <= ActionKind::kHead; }
inline bool is_on_chunk(ActionKind kind) { return kind >= ActionKind::kStartGather; }

struct Action {
  ActionKind kind = ActionKind::kForwardNoGrad;
  std::size_t target = 0;  ///< A block or a chunk.
  std::size_t micro_batch = 0;

  bool operator==(const Action&) const = default;
};

using Actions = std::vector<Action>;

// A list is for the ranks of the offload plan's stage. It begins and ends with no weights gathered.

/// Returns a training step in 1F1B order. It leaves each chunk's gradient summed over micro-batches and ranks.
Actions training_actions(const Plan& plan, const OffloadPlan& offload_plan, std::size_t micro_batches);

/// Returns forward passes only. Each micro-batch ends with kHead.
Actions inference_actions(const Plan& plan, const OffloadPlan& offload_plan, std::size_t micro_batches);

/// Generation runs `pass` once for each token. The chunks that `start` gathers stay until `finish`.
struct DecodingActions {
  Actions start;
  Actions pass;
  Actions finish;
  std::int64_t gathered_bytes = 0;  ///< An upper bound on the gathered weights at any time.
};

/// Keeps as many chunks gathered as fit in the offload plan's budget or, without one, in what generation leaves of a
/// training step's `working_bytes` or in GenerationLimits::gathered_bytes.
DecodingActions decoding_actions(const Plan& plan, const OffloadPlan& offload_plan, std::int64_t working_bytes);

/// Returns the most bytes of gathered weights that a forward pass holds at once.
std::int64_t forward_gathered_bytes(const Plan& plan, const OffloadPlan& offload_plan);

/// Returns the max bytes of gradients whose reduction starts after a single block's backward pass.
std::int64_t largest_reduction(const Plan& plan);

/// Tracks the temporary chunk memory along an action list: gathered weights, full gradients under ZeRO 2 and 3, and
/// bf16 copies of gradients.
struct InFlight {
  std::int64_t weights = 0;
  std::int64_t gradients = 0;

  void update(const Action& action, const Plan& plan);
  [[nodiscard]] std::int64_t total() const { return weights + gradients; }
};

}  // namespace trainyard
