#include "ops/experts.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/index_select.h>

#include <utility>

#include "kernels/experts.h"
#include "ops/elementwise.h"

// A token's weight for an expert multiplies the input of down_proj, not its output, which therefore need not be saved.

namespace trainyard {
namespace {

bool is_trained(const Weight* weight) { return weight != nullptr && weight->trained; }

bool needs_its_input(const StackedLinear& layer) { return is_trained(layer.weight) || is_trained(layer.lora_a); }

bool trains(const StackedLinear& layer) {
  return needs_its_input(layer) || is_trained(layer.bias) || is_trained(layer.lora_b);
}

/// What a stacked linear layer saves for the backward pass, for all rows.
struct SavedRows {
  Tensor low_rank;      ///< lora_scale·A·dropout(x).
  Tensor bias_factors;  ///< [rows, 1]. A bias is a product of depth 1, so that it joins the matmul.
  Tensor dropout_keys;
};

/// `weights` has each row's factor of the bias, or is undefined for 1.
SavedRows prepare_rows(const StackedLinear& layer, const Routing& routing, const Tensor& like, const Tensor& weights) {
  const std::int64_t rows = routing.tokens.numel();
  SavedRows saved;
  if (layer.lora_a != nullptr) saved.low_rank = like.new_empty({rows, layer.lora_a->value.size(1)});
  if (layer.bias != nullptr) {
    saved.bias_factors = weights.defined() ? weights.to(like.scalar_type()).unsqueeze(1) : like.new_ones({rows, 1});
  }
  if (layer.dropout.is_on()) saved.dropout_keys = layer.dropout.token_keys.index_select(0, routing.tokens);
  return saved;
}

/// A stacked linear layer on one group's rows.
class Projection {
 public:
  Projection(const StackedLinear& layer, const SavedRows& saved, const ExpertKernels& kernels, const ExpertGroup& group,
             std::int64_t experts)
      : layer_(layer), saved_(saved), kernels_(kernels), group_(group), experts_(experts) {}

  void forward(const Tensor& y, const Tensor& x) const {
    std::vector<GroupedProduct> products = {{x, weight().t()}};
    if (layer_.lora_a != nullptr) {
      const Tensor low_rank = group_.rows_of(saved_.low_rank);
      kernels_.matmul(group_, low_rank, {{dropped(x), matrices(layer_.lora_a).t()}}, layer_.lora_scale);
      products.push_back({low_rank, matrices(layer_.lora_b).t()});
    }
    if (layer_.bias != nullptr) products.push_back({group_.rows_of(saved_.bias_factors), bias().t()});
    kernels_.matmul(group_, y, products, 1);
  }

  /// The gradient of A·dropout(x). Undefined without LoRA.
  [[nodiscard]] Tensor low_rank_gradient(const Tensor& dy) const {
    if (layer_.lora_a == nullptr) return {};
    return product_of({dy, matrices(layer_.lora_b)}, saved_.low_rank.size(1), layer_.lora_scale);
  }

  [[nodiscard]] Tensor bias_factor_gradient(const Tensor& dy) const {
    return product_of({dy, bias()}, 1, 1).squeeze(1);
  }

  void input_gradient(const Tensor& dx, const Tensor& dy, const Tensor& d_low_rank) const {
    std::vector<GroupedProduct> products = {{dy, weight()}};
    if (d_low_rank.defined()) products.push_back({d_low_rank, matrices(layer_.lora_a)});
    // A product that dropout masks cannot join the matmul.
    const bool is_masked = layer_.dropout.is_on();
    kernels_.matmul(group_, dx, c10::ArrayRef<GroupedProduct>(products.data(), is_masked ? 1 : products.size()), 1);
    if (is_masked) dx.add_(dropped(product_of(products.back(), layer_.inputs, 1)));
  }

  void add_weight_gradients(const Tensor& dy, const Tensor& x, const Tensor& d_low_rank) const {
    const auto add = [&](const Tensor& gradient, const Tensor& a, const Tensor& b) {
      kernels_.add_weight_gradient(group_, gradient, a, b);
    };
    if (is_trained(layer_.weight)) add(layer_.weight->gradient, layer_.transposed ? x : dy, layer_.transposed ? dy : x);
    if (is_trained(layer_.bias)) add(layer_.bias->gradient.unsqueeze(2), dy, group_.rows_of(saved_.bias_factors));
    if (is_trained(layer_.lora_b)) add(layer_.lora_b->gradient, dy, group_.rows_of(saved_.low_rank));
    if (is_trained(layer_.lora_a)) add(layer_.lora_a->gradient, d_low_rank, dropped(x));
  }

 private:
  static StackedMatrices matrices(const Weight* weight) { return StackedMatrices::of(weight->value); }
  [[nodiscard]] StackedMatrices bias() const { return StackedMatrices::of(layer_.bias->value.unsqueeze(2)); }

  /// As [outputs, inputs].
  [[nodiscard]] StackedMatrices weight() const {
    const Weight& stored = *layer_.weight;
    if (stored.quantized_columns == 0) return layer_.transposed ? matrices(&stored).t() : matrices(&stored);
    const bool transposed = layer_.transposed && stored.block_format != BlockFormat::kMxfp4;
    return {stored.value.view({experts_, -1, kNf4Words}), transposed ? layer_.outputs : layer_.inputs,
            stored.block_format, transposed};
  }

  [[nodiscard]] Tensor product_of(const GroupedProduct& product, std::int64_t columns, double scale) const {
    Tensor out = product.a.new_empty({group_.rows, columns});
    kernels_.matmul(group_, out, product, scale);
    return out;
  }

  [[nodiscard]] Tensor dropped(const Tensor& x) const {
    if (!layer_.dropout.is_on()) return x;
    return apply_dropout(x, {group_.rows_of(saved_.dropout_keys), layer_.dropout.site, layer_.dropout.probability});
  }

  const StackedLinear& layer_;
  const SavedRows& saved_;
  const ExpertKernels& kernels_;
  const ExpertGroup& group_;
  std::int64_t experts_;
};

/// Both passes over one batch. Each gathers its inputs into the rows that its results then overwrite.
class Mixture {
 public:
  Mixture(const Tensor& x, const Tensor& chosen, const Tensor& weights, Experts experts)
      : experts_(std::move(experts)),
        kernels_(&expert_kernels_for(x)),
        routing_(kernels_->route(chosen, experts_.count)),
        weights_(weights.flatten().index_select(0, routing_.choices)),
        gate_up_(x.new_empty({chosen.numel(), experts_.gate_up_proj.outputs})),
        saved_up_(prepare_rows(experts_.gate_up_proj, routing_, x, {})),
        saved_down_(prepare_rows(experts_.down_proj, routing_, x, weights_)) {
    routing_.choices.reset();
  }

  [[nodiscard]] Tensor forward(const Tensor& x) const {
    const Tensor all_rows = x.new_empty({weights_.numel(), x.size(1)});
    kernels_->for_each_group(routing_, [&](const ExpertGroup& group) {
      const Tensor rows = gather(group, x, all_rows);
      const Tensor gate_up = group.rows_of(gate_up_);
      up(group).forward(gate_up, rows);
      down(group).forward(rows, kernels_->activate(gate_up, group.rows_of(weights_), experts_.gating));
    });
    return kernels_->combine(all_rows, routing_);
  }

  /// Returns the gradients of the input and the weights. `x` is undefined if no weight's gradient needs it.
  [[nodiscard]] Tensors backward(const Tensor& dy, const Tensor& x, bool needs_input_gradient) const {
    const Tensor all_rows = dy.new_empty({weights_.numel(), dy.size(1)});
    const Tensor d_weights = at::empty_like(weights_);
    kernels_->for_each_group(routing_, [&](const ExpertGroup& group) {
      const Tensor rows = gather(group, dy, all_rows);
      const Tensor d_gate_up = backward_to_gate_up(group, rows, group.rows_of(d_weights));
      const Tensor d_low_rank = up(group).low_rank_gradient(d_gate_up);
      up(group).add_weight_gradients(d_gate_up, x.defined() ? gather(group, x, all_rows) : x, d_low_rank);
      if (needs_input_gradient) up(group).input_gradient(rows, d_gate_up, d_low_rank);
    });
    return {needs_input_gradient ? kernels_->combine(all_rows, routing_) : Tensor(),
            d_weights.index_select(0, routing_.rows.flatten()).view(routing_.rows.sizes())};
  }

 private:
  [[nodiscard]] Projection up(const ExpertGroup& group) const {
    return {experts_.gate_up_proj, saved_up_, *kernels_, group, experts_.count};
  }
  [[nodiscard]] Projection down(const ExpertGroup& group) const {
    return {experts_.down_proj, saved_down_, *kernels_, group, experts_.count};
  }

  [[nodiscard]] Tensor gather(const ExpertGroup& group, const Tensor& by_token, const Tensor& all_rows) const {
    Tensor rows = group.rows_of(all_rows);
    return at::index_select_out(rows, by_token, 0, group.rows_of(routing_.tokens));
  }

  /// Returns the gradient of gate_up_proj's output, which overwrites the saved output.
  [[nodiscard]] Tensor backward_to_gate_up(const ExpertGroup& group, const Tensor& dy, const Tensor& d_weights) const {
    const Projection projection = down(group);
    Tensor gate_up = group.rows_of(gate_up_);
    const Tensor hidden = dy.new_empty({group.rows, experts_.down_proj.inputs});
    const Tensor d_low_rank = projection.low_rank_gradient(dy);
    projection.input_gradient(hidden, dy, d_low_rank);
    kernels_->activate_backward(hidden, gate_up, group.rows_of(weights_), d_weights, experts_.gating);
    if (experts_.down_proj.bias != nullptr) d_weights.add_(projection.bias_factor_gradient(dy));
    projection.add_weight_gradients(dy, hidden, d_low_rank);
    return gate_up;
  }

  Experts experts_;
  const ExpertKernels* kernels_;
  Routing routing_;
  Tensor weights_;  ///< One per row.
  Tensor gate_up_;
  SavedRows saved_up_;
  SavedRows saved_down_;
};

}  // namespace

Tensor mix_experts(const Recomputable& input, const Tensor& chosen, const Tensor& weights, const Experts& experts) {
  const Tensor x = input.value.detach().contiguous();
  const Mixture mixture(x, chosen, weights.detach(), experts);

  const bool needs_input = needs_its_input(experts.gate_up_proj);
  std::function<Tensor()> get_input = input.recompute;
  if (!needs_input || !get_input) get_input = [saved = needs_input ? x : Tensor()] { return saved; };
  const auto backward = [mixture, get_input, needs_input_gradient = input.value.requires_grad()](const Tensors& dy) {
    return mixture.backward(dy.front().contiguous(), get_input(), needs_input_gradient);
  };
  const bool any_trains = trains(experts.gate_up_proj) || trains(experts.down_proj);
  return with_joint_backward({mixture.forward(x)}, {input.value, weights}, any_trains, backward).front();
}

}  // namespace trainyard
