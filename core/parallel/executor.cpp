#include "parallel/executor.h"

#include <ATen/core/grad_mode.h>

#include <stdexcept>
#include <utility>

namespace trainyard {
namespace {

bool records_graph(ActionKind kind) {
  return kind == ActionKind::kForward || kind == ActionKind::kRecompute || kind == ActionKind::kLoss;
}

}  // namespace

Executor::Executor(const Plan& plan, const Mesh& mesh)
    : plan_(plan),
      mesh_(mesh),
      chunks_(plan, mesh),
      model_(build_model(plan.model, chunks_.weights())),
      first_trained_block_(plan.model.first_trained_block()) {}

Score Executor::train(std::span<const Batch> batches, double gradient_scale) {
  chunks_.begin_step();
  return total_score(run(training_actions(plan_, batches.size()), batches, gradient_scale));
}

Score Executor::score(std::span<const Batch> batches) {
  return total_score(run(inference_actions(plan_, batches.size(), ActionKind::kScore), batches, 0));
}

Tensor Executor::logits(const Batch& batch) {
  return run(inference_actions(plan_, 1, ActionKind::kLogits), {&batch, 1}, 0).front().result;
}

std::vector<Executor::Pass> Executor::run(const Actions& actions, std::span<const Batch> batches,
                                          double gradient_scale) {
  std::vector<Pass> passes;
  for (const Batch& batch : batches) passes.push_back({&batch, {}, std::vector<Frame>(plan_.model.blocks.size())});
  for (const Action& action : actions) {
    switch (action.kind) {
      case ActionKind::kOpenGradient:
        chunks_.open_gradient(action.target);
        break;
      case ActionKind::kStartReduce:
        chunks_.start_reduce(action.target);
        break;
      case ActionKind::kFinishReduce:
        chunks_.finish_reduce(action.target);
        break;
      default:
        // A rank with no samples computes nothing, but still takes part in every collective above.
        if (!batches[action.micro_batch].empty()) compute(action, passes[action.micro_batch], gradient_scale);
    }
  }
  return passes;
}

void Executor::compute(const Action& action, Pass& pass, double gradient_scale) const {
  const at::AutoGradMode graph(records_graph(action.kind));
  const std::size_t block = action.target;
  const Batch& batch = *pass.batch;
  Frame& frame = pass.frames[block];
  switch (action.kind) {
    case ActionKind::kInfer:
      pass.flow = model_.body[block]->forward(pass.flow, batch);
      break;
    case ActionKind::kStash:
      enter(block, pass);
      pass.flow = model_.body[block]->forward(frame.inputs, batch);
      break;
    case ActionKind::kForward:
      enter(block, pass);
      pass.flow = frame.outputs = model_.body[block]->forward(frame.inputs, batch);
      break;
    case ActionKind::kRecompute:
      frame.outputs = model_.body[block]->forward(frame.inputs, batch);
      break;
    case ActionKind::kBackward:
      run_backward(frame.outputs, pass.flow);
      leave(block, pass);
      break;
    case ActionKind::kLoss:
      enter(block, pass);
      pass.result = model_.head->score(frame.inputs, batch, gradient_scale);
      leave(block, pass);
      break;
    case ActionKind::kScore:
      pass.result = model_.head->score(std::exchange(pass.flow, {}), batch, std::nullopt);
      break;
    case ActionKind::kLogits:
      pass.result = model_.head->logits(std::exchange(pass.flow, {}), batch);
      break;
    default:
      throw std::logic_error("This action is not one on a block.");
  }
}

void Executor::enter(std::size_t block, Pass& pass) const {
  for (const Tensor& activation : pass.flow) {
    pass.frames[block].inputs.push_back(activation.detach().requires_grad_(block > first_trained_block_));
  }
}

void Executor::leave(std::size_t block, Pass& pass) {
  pass.flow.clear();
  for (const Tensor& input : pass.frames[block].inputs) pass.flow.push_back(input.grad());
  pass.frames[block] = {};
}

Score Executor::total_score(const std::vector<Pass>& passes) {
  Score total;
  for (const Pass& pass : passes) {
    if (!pass.result.defined()) continue;
    const Tensor sums = pass.result.sum(0).cpu();
    total.loss += sums[0].item<double>();
    total.hits += sums[1].item<double>();
  }
  return total;
}

}  // namespace trainyard
