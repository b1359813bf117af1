#include "parallel/executor.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/empty.h>

#include <set>
#include <stdexcept>
#include <utility>

#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>
#include <algorithm>
#include <ranges>
#include "base/activity.h"
#include "base/error.h"

namespace trainyard {
namespace {

bool records_graph(ActionKind kind) {
  return kind == ActionKind::kForward || kind == ActionKind::kRecompute || kind == ActionKind::kLoss;
}

Phase phase_of(ActionKind kind) {
  using enum ActionKind;
  if (kind == kForwardNoGrad || kind == kForwardStash || kind == kForward) return Phase::kForward;
  if (kind == kInitGradient || kind == kRecompute || kind == kBackward) return Phase::kBackward;
  return kind == kLoss ? Phase::kLoss : Phase::kWaiting;
}

/// A block's outputs, or their gradients, cross to the next stage end to end in one message.
Tensor as_message(Tensors flow) {
  for (Tensor& each : flow) each = each.detach().contiguous().flatten();
  return flow.size() == 1 ? flow.front() : at::cat(flow);
}

Tensors split_message(const Tensor& message, std::int64_t rows, const BlockCost& cost) {
  std::int64_t end = message.numel();
  Tensors flow;
  for (const std::int64_t width : cost.carried_widths | std::views::reverse) {
    end -= rows * width;
    flow.push_back(message.narrow(0, end, rows * width).view({rows, width}));
  }
  std::vector<std::int64_t> shape = cost.output_shape;
  shape.insert(shape.begin(), rows);
  flow.push_back(message.narrow(0, 0, end).view(shape));
  std::ranges::reverse(flow);
  return flow;
}

/// An output needs no backward pass if only frozen weights made it, such as a value that passes through the first
/// trained block.
void backward_from_tracked(const Tensors& outputs, const Tensors& gradients) {
  Tensors tracked;
  Tensors their_gradients;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i].requires_grad()) continue;
    // An input that passed through takes its gradient as it is. Autograd would copy it, in every layer.
    if (outputs[i].is_leaf()) {
      outputs[i].mutable_grad() = gradients[i];
      continue;
    }
    tracked.push_back(outputs[i]);
    their_gradients.push_back(gradients[i]);
  }
  run_backward(tracked, their_gradients);
}

/// All terms go to the host in one copy.
Score sum_terms(const std::vector<Terms>& micro_batches) {
  Tensors tables;
  const Terms* last = nullptr;
  for (const Terms& terms : micro_batches) {
    if (!terms.losses.defined()) continue;
    Tensors columns = {terms.losses};
    std::ranges::copy(terms.metrics | std::views::values, std::back_inserter(columns));
    tables.push_back(at::stack(columns, 1));
    last = &terms;
  }
  if (last == nullptr) return {};
  const Tensor table = at::cat(tables).cpu();
  const auto values = table.accessor<double, 2>();
  Score total;
  for (std::int64_t sample = 0; sample < values.size(0); ++sample) {
    total.loss += total.sample_losses.emplace_back(values[sample][0]);
    for (std::int64_t column = 1; const std::string& name : last->metrics | std::views::keys) {
      total.metrics[name] += values[sample][column++];
    }
  }
  return total;
}

}  // namespace

Executor::Executor(const Plan& plan, const Mesh& mesh, std::int64_t budget)
    : plan_(plan),
      mesh_(mesh),
      chunks_(plan, mesh, make_offload_plan(plan, mesh.stage(), budget)),
      model_(build_model(plan.model, chunks_.weights())),
      timeline_(mesh.device),
      first_trained_block_(plan.model.first_trained_block()) {}

Score Executor::forward_backward(std::span<const Batch> batches, double gradient_scale, const Objective& objective) {
  tallies_.clear();
  Score total =
      score(training_actions(plan_, chunks_.offload_plan(), batches.size()), batches, objective, gradient_scale);
  for (const auto& [name, tally] : tallies_) {
    const Tensor sums = tally.cpu().to(at::kDouble).contiguous();
    total.tallies[name].assign(sums.data_ptr<double>(), sums.data_ptr<double>() + sums.numel());
  }
  return total;
}

Score Executor::evaluate(std::span<const Batch> batches, const Objective& objective) {
  return score(inference_actions(plan_, chunks_.offload_plan(), batches.size()), batches, objective, std::nullopt);
}

void Executor::forward(std::span<const Batch> batches, const HeadPass& use) {
  run(inference_actions(plan_, chunks_.offload_plan(), batches.size()), batches, use);
}

Score Executor::score(const Actions& actions, std::span<const Batch> batches, const Objective& objective,
                      std::optional<double> gradient_scale) {
  std::vector<Terms> terms(batches.size());
  const auto head_pass = [&](const Head& head, const Tensors& inputs, const Batch& batch, std::size_t index) {
    terms[index] = objective.score(head, inputs, batch, gradient_scale);
  };
  run(actions, batches, head_pass, gradient_scale);
  return sum_terms(terms);
}

Tensor Executor::run_for_logits(const Actions& actions, const Batch& batch) {
  Tensor logits;
  run(actions, {&batch, 1}, [&](const Head& head, const Tensors& inputs, const Batch& own, std::size_t /*index*/) {
    // The middle of a long prompt needs no logits.
    if (own.kv_cache == nullptr || own.loss_rows.numel() > 0) logits = head.logits(inputs, own);
  });
  return logits;
}

Tensor Executor::logits(const Batch& batch) {
  Tensor logits = run_for_logits(inference_actions(plan_, chunks_.offload_plan(), 1), batch);
  check_fp16_overflow(logits);
  return logits;
}

Tensor Executor::decode(const Batch& batch) {
  if (!decoding_) {
    const std::int64_t working_bytes = plan_.memory.empty() ? 0 : plan_.memory[mesh_.stage()].working_bytes;
    decoding_ = decoding_actions(plan_, chunks_.offload_plan(), working_bytes);
    run(decoding_->start, {}, {});
  }
  return run_for_logits(decoding_->pass, batch);
}

void Executor::finish_decoding() {
  if (decoding_) run(decoding_->finish, {}, {});
  decoding_.reset();
}

void Executor::check_fp16_overflow(const Tensor& outputs) const {
  // A model trained in bf16 may have activations beyond fp16's range, and would generate noise. In training the loss
  // scaler reports this instead.
  if (plan_.precision == Precision::kFp16 && plan_.trainable_parameters == 0 && plan_.device.backend.holds_values &&
      outputs.defined() && !outputs.isfinite().all().item<bool>()) {
    throw TypedError(ErrorKind::kFp16Overflow, "fp16 overflowed in this model. Use --precision fp32.");
  }
}

void Executor::run(const Actions& actions, std::span<const Batch> batches, const HeadPass& head_pass,
                   std::optional<double> gradient_scale) {
  std::vector<Pass> passes;
  for (const Batch& batch : batches) passes.push_back({batch, {}, std::vector<Frame>(plan_.model.blocks.size())});
  std::set<std::size_t> gathered;
  for (const Action& action : actions) {
    record_progress();
    if (is_on_block(action.kind)) chunks_.wait_for_weights(action.target);
    if (gradient_scale) timeline_.enter(phase_of(action.kind));
    if (is_on_chunk(action.kind)) {
      if (action.kind == ActionKind::kStartGather && !gathered.insert(action.target).second) ++evictions_;
      chunks_.perform(action);
      continue;
    }
    // A rank with an empty micro-batch skips compute and pipeline sends, as do its other stages, but still joins every
    // collective.
    if (batches[action.micro_batch].empty()) continue;
    if (is_on_block(action.kind)) {
      compute(action, passes[action.micro_batch], head_pass, gradient_scale);
    } else {
      send_or_receive(action, passes[action.micro_batch]);
    }
  }
  finish_sending();
}

void Executor::finish_sending() {
  if (pending_send_) std::exchange(pending_send_, nullptr)();
}

void Executor::send_or_receive(const Action& action, Pass& pass) {
  const BlockCost& cost = plan_.costs[action.target];
  const std::int64_t rows = cost.rows_are_frames ? pass.batch.frames.total() : pass.batch.rows;
  // During decoding, only the first pass has audio frames.
  if (rows == 0) return;
  const bool with_later_stage = action.kind == ActionKind::kSendOutput || action.kind == ActionKind::kReceiveGradient;
  const int neighbour = mesh_.pipeline.rank() + (with_later_stage ? 1 : -1);
  if (action.kind == ActionKind::kSendOutput || action.kind == ActionKind::kSendGradient) {
    finish_sending();
    pending_send_ = mesh_.pipeline.send(as_message(std::exchange(pass.flow, {})), neighbour);
    if (mesh_.pipeline.waits_on_host()) finish_sending();
    return;
  }
  // Every stage builds the same batch, so the receiver knows the shape and no metadata is sent.
  const Tensor message =
      at::empty({rows * cost.output_elements()}, at::TensorOptions(mesh_.device).dtype(scalar_type(plan_.precision)));
  mesh_.pipeline.receive(message, neighbour);
  pass.flow = split_message(message, rows, cost);
}

void Executor::compute(const Action& action, Pass& pass, const HeadPass& head_pass,
                       std::optional<double> gradient_scale) {
  const at::AutoGradMode graph(records_graph(action.kind));
  const std::size_t block = action.target;
  Batch& batch = pass.batch;
  batch.gradient_scale = gradient_scale.value_or(0);
  batch.tallies = gradient_scale && action.kind != ActionKind::kRecompute ? &tallies_ : nullptr;
  Frame& frame = pass.frames[block];
  switch (action.kind) {
    case ActionKind::kForwardNoGrad:
      pass.flow = model_.body[block]->forward(pass.flow, batch);
      break;
    case ActionKind::kForwardStash:
      detach_inputs(block, pass);
      pass.flow = model_.body[block]->forward(frame.inputs, batch);
      break;
    case ActionKind::kForward:
      detach_inputs(block, pass);
      pass.flow = frame.outputs = model_.body[block]->forward(frame.inputs, batch);
      break;
    case ActionKind::kRecompute:
      frame.outputs = model_.body[block]->forward(frame.inputs, batch);
      break;
    case ActionKind::kBackward:
      backward_from_tracked(frame.outputs, pass.flow);
      take_input_gradients(block, pass);
      break;
    case ActionKind::kLoss:
      detach_inputs(block, pass);
      head_pass(*model_.head, frame.inputs, batch, action.micro_batch);
      take_input_gradients(block, pass);
      break;
    case ActionKind::kHead:
      head_pass(*model_.head, std::exchange(pass.flow, {}), batch, action.micro_batch);
      break;
    default:
      throw std::logic_error("Expected an action on a block.");
  }
}

void Executor::detach_inputs(std::size_t block, Pass& pass) const {
  for (const Tensor& activation : pass.flow) {
    pass.frames[block].inputs.push_back(activation.detach().requires_grad_(block > first_trained_block_));
  }
}

void Executor::take_input_gradients(std::size_t block, Pass& pass) {
  pass.flow.clear();
  for (const Tensor& input : pass.frames[block].inputs) pass.flow.push_back(input.grad());
  pass.frames[block] = {};
}

}  // namespace trainyard
