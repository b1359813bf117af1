#pragma once

#include <span>
#include <vector>

#include "nn/block.h"
#include "parallel/chunks.h"
#include "parallel/timeline.h"
#include "plan/actions.h"

namespace trainyard {

/// Summed over this rank's supervised tokens. Zero on all stages but the last.
struct Score {
  double loss = 0;
  double hits = 0;
  std::vector<double> sample_losses;  ///< Each sample's part of `loss`, in the batches' order.
};

/// Walks action lists over a model's blocks. It detaches at every block's edge, so autograd never sees more than one
/// block and nothing hangs on hooks. Every rank must make the same calls with equally many batches.
class Executor {
 public:
  /// `plan` and `mesh` must outlive it. `budget` is as choose_residence() takes it, and equal within a stage.
  Executor(const Plan& plan, const Mesh& mesh, std::int64_t budget = 0);

  [[nodiscard]] const Plan& plan() const { return plan_; }
  [[nodiscard]] const Mesh& mesh() const { return mesh_; }
  [[nodiscard]] Chunks& chunks() { return chunks_; }
  /// train() enters the phases of its work. Other calls stay in the caller's.
  [[nodiscard]] Timeline& timeline() { return timeline_; }
  /// How often a chunk was gathered again within one list.
  [[nodiscard]] std::int64_t evictions() const { return evictions_; }

  /// Leaves in the chunks the gradient of `gradient_scale` times the loss, summed over all ranks.
  Score train(std::span<const Batch> batches, double gradient_scale);
  Score score(std::span<const Batch> batches);
  /// A row for each of the batch's loss rows, on the last stage. Undefined on the others.
  Tensor logits(const Batch& batch);

 private:
  /// One block's two ends for one micro-batch, kept from its forward pass to its backward pass.
  struct Frame {
    Tensors inputs;
    Tensors outputs;
  };

  /// One micro-batch on its way through the blocks and back.
  struct Pass {
    const Batch* batch = nullptr;
    Tensors flow;  ///< What the last block handed on: activations going up, gradients coming down.
    std::vector<Frame> frames;
    Tensor result;  ///< The head's.
  };

  /// It trains if there is a `gradient_scale`.
  std::vector<Pass> run(const Actions& actions, std::span<const Batch> batches, std::optional<double> gradient_scale);
  void compute(const Action& action, Pass& pass, std::optional<double> gradient_scale) const;
  void exchange(const Action& action, Pass& pass);
  void finish_sending();
  /// Gives the block inputs of its own, cut off from the block below.
  void enter(std::size_t block, Pass& pass) const;
  /// Hands the inputs' gradients down, and forgets the block's frame.
  static void leave(std::size_t block, Pass& pass);
  static Score total_score(const std::vector<Pass>& passes);

  const Plan& plan_;
  const Mesh& mesh_;
  Chunks chunks_;
  Model model_;
  Timeline timeline_;
  std::size_t first_trained_block_;
  std::int64_t evictions_ = 0;
  Completion sending_;  ///< Of the last message, which travels while the stage computes.
};

}  // namespace trainyard
