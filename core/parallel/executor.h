#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include <map>
#include <string>
#include "objectives/objective.h"
#include "parallel/chunks.h"
#include "parallel/timeline.h"
#include "plan/actions.h"

namespace trainyard {

/// Sums of this rank's terms of an objective. Zero on every stage but the last.
struct Score {
  double loss = 0;
  MetricSums metrics;
  std::vector<double> sample_losses;  ///< Each sample's term of `loss`, in batch order.
  /// The blocks' Tallies over a training step, flattened. Every stage has its own blocks'.
  std::map<std::string, std::vector<double>> tallies;
};

/// What is done with the head, given its inputs and the micro-batch's index.
using HeadPass = std::function<void(const Head& head, const Tensors& inputs, const Batch& batch, std::size_t index)>;

/// Runs a model's forward and backward passes by executing action lists (plan/actions.h). Activations are detached
/// between blocks, so autograd sees one block at a time and no hooks are needed. Every rank must make the same calls,
/// with the same number of micro-batches.
class Executor {
 public:
  /// `plan` and `mesh` must outlive the executor. `budget` goes to make_offload_plan(), and must be equal within a
  /// stage.
  Executor(const Plan& plan, const Mesh& mesh, std::int64_t budget = 0);

  [[nodiscard]] const Plan& plan() const { return plan_; }
  [[nodiscard]] const Mesh& mesh() const { return mesh_; }
  [[nodiscard]] Chunks& chunks() { return chunks_; }
  /// forward_backward() records its own phases. Other calls count towards the caller's phase.
  [[nodiscard]] Timeline& timeline() { return timeline_; }
  /// How many times a chunk was evicted and gathered again within one action list.
  [[nodiscard]] std::int64_t evictions() const { return evictions_; }

  /// Runs the forward and backward passes of all micro-batches. Afterwards the chunks hold the gradient of
  /// `gradient_scale` times the loss, summed over all ranks.
  Score forward_backward(std::span<const Batch> batches, double gradient_scale,
                         const Objective& objective = label_objective());
  /// Computes the loss with forward passes only.
  Score evaluate(std::span<const Batch> batches, const Objective& objective = label_objective());
  /// Runs forward passes up to the head, which `use` stands in for. It is called on the last stage only, for each
  /// micro-batch that is not empty.
  void forward(std::span<const Batch> batches, const HeadPass& use);
  /// Returns one row of logits per loss row of the batch on the last stage, and an undefined tensor on the others.
  Tensor logits(const Batch& batch);
  /// logits() for each pass of generation, with no host sync. Weights may stay gathered until finish_decoding(), which
  /// must precede any other call.
  Tensor decode(const Batch& batch);
  void finish_decoding();
  /// Throws TypedError if the model only infers, in fp16, and some of its `outputs` are not finite.
  void check_fp16_overflow(const Tensor& outputs) const;

 private:
  /// A block's inputs and outputs for one micro-batch, saved from the forward pass for the backward pass.
  struct Frame {
    Tensors inputs;
    Tensors outputs;
  };

  /// The state of one micro-batch during its forward and backward passes.
  struct Pass {
    Batch batch;
    Tensors flow;  ///< The latest block's results: activations in the forward pass, gradients in the backward pass.
    std::vector<Frame> frames;
  };

  /// `gradient_scale` is set only in training.
  void run(const Actions& actions, std::span<const Batch> batches, const HeadPass& head_pass,
           std::optional<double> gradient_scale = std::nullopt);
  Score score(const Actions& actions, std::span<const Batch> batches, const Objective& objective,
              std::optional<double> gradient_scale);
  Tensor run_for_logits(const Actions& actions, const Batch& batch);
  void compute(const Action& action, Pass& pass, const HeadPass& head_pass, std::optional<double> gradient_scale);
  void send_or_receive(const Action& action, Pass& pass);
  void finish_sending();
  /// Saves the activations as the block's inputs, detached from the previous block.
  void detach_inputs(std::size_t block, Pass& pass) const;
  /// Passes the input gradients to the previous block, and frees the block's frame.
  static void take_input_gradients(std::size_t block, Pass& pass);

  const Plan& plan_;
  const Mesh& mesh_;
  Chunks chunks_;
  Model model_;
  Timeline timeline_;
  std::size_t first_trained_block_;
  std::int64_t evictions_ = 0;
  Tallies tallies_;
  std::optional<DecodingActions> decoding_;
  Completion pending_send_;  ///< The last send, which overlaps with this stage's compute.
};

}  // namespace trainyard
