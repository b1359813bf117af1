#include "kernels/experts.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/searchsorted.h>

#include <map>

#include "kernels/fallback.h"
#include "kernels/kernels.h"
#include "kernels/matmul.h"
#include "kernels/mxfp4.h"

// The reference implementation of the experts' kernels, and the choice of kernels for a device.

namespace trainyard {
namespace {

/// Views of the gate and up values in rows that hold both.
std::vector<Tensor> halves_of(const Tensor& gate_up, const Gating& gating) {
  return gating.alternates ? gate_up.unflatten(1, {-1, 2}).unbind(2) : gate_up.chunk(2, 1);
}

/// The terms of the activation, in fp32.
struct GatedTerms {
  Tensor gate;
  Tensor up;
  Tensor sigmoid;

  GatedTerms(const std::vector<Tensor>& halves, const Gating& gating)
      : gate(halves[0].to(at::kFloat).clamp_max(gating.limit)),
        up(halves[1].to(at::kFloat).clamp(-gating.limit, gating.limit).add_(gating.offset)),
        sigmoid((gate * (gate.square() * gating.cubic + gating.alpha)).sigmoid_()) {}

  [[nodiscard]] Tensor product() const { return up * gate * sigmoid; }
};

std::unique_ptr<ExpertKernels> choose_for_gpu(const Tensor& operand) {
  std::unique_ptr<ExpertKernels> fused;
  const bool works = passes_self_test("The grouped matmuls are off, so the experts run one at a time, slowly.", [&] {
    fused = compile_gpu_expert_kernels(operand.scalar_type());
    self_test_expert_kernels(*fused, operand.options());
  });
  return works ? std::move(fused) : std::make_unique<ExpertKernels>();
}

}  // namespace

Routing ExpertKernels::route(const Tensor& chosen, std::int64_t experts) const {
  const std::int64_t rows = chosen.numel();
  const auto [sorted, choices] = chosen.flatten().sort(/*stable=*/std::optional(true), 0);
  const Tensor places = at::empty_like(choices).scatter_(0, choices, at::arange(rows, choices.options()));
  return {choices, choices.div(chosen.size(1), "trunc"), places.view(chosen.sizes()),
          groups_of(at::searchsorted(sorted, at::arange(experts + 1, sorted.options())), rows)};
}

std::vector<ExpertGroup> ExpertKernels::groups_of(const Tensor& bounds, std::int64_t /*rows*/) const {
  const Tensor on_host = bounds.cpu();
  const auto* const first = on_host.const_data_ptr<std::int64_t>();
  std::vector<ExpertGroup> groups;
  for (std::int64_t expert = 0; expert + 1 < on_host.numel(); ++expert) {
    if (first[expert] < first[expert + 1]) groups.push_back({expert, first[expert], first[expert + 1] - first[expert]});
  }
  return groups;
}

void ExpertKernels::for_each_group(const Routing& routing, c10::function_ref<void(const ExpertGroup&)> work) const {
  for (const ExpertGroup& group : routing.groups) work(group);
}

Tensor ExpertKernels::dequantize(const Tensor& blocks, BlockFormat format, at::ScalarType dtype) const {
  if (format == BlockFormat::kMxfp4) return dequantize_mxfp4(blocks, dtype);
  return kernels_for(blocks.new_empty({0}, dtype)).dequantize(blocks, dtype);
}

void ExpertKernels::matmul(const ExpertGroup& group, const Tensor& out, c10::ArrayRef<GroupedProduct> products,
                           double scale) const {
  std::vector<Product> own;
  own.reserve(products.size());
  for (const auto& [a, b] : products) {
    const Tensor stored = b.values[group.expert];
    const Tensor matrix =
        b.format ? dequantize(stored, *b.format, a.scalar_type()).view({-1, b.width}) : stored.to(a.scalar_type());
    own.push_back({a, b.transposed ? matrix.t() : matrix});
  }
  gemm(out, own.front().a, own.front().b, {.scale = scale, .extras = std::span(own).subspan(1)});
}

void ExpertKernels::add_weight_gradient(const ExpertGroup& group, const Tensor& gradient, const Tensor& a,
                                        const Tensor& b) const {
  gemm(gradient[group.expert], a.t(), b, {.accumulate = true});
}

Tensor ExpertKernels::activate(const Tensor& gate_up, const Tensor& weights, const Gating& gating) const {
  return GatedTerms(halves_of(gate_up, gating), gating).product().mul_(weights.unsqueeze(1)).to(gate_up.scalar_type());
}

void ExpertKernels::activate_backward(const Tensor& hidden, const Tensor& gate_up, const Tensor& weights,
                                      const Tensor& d_weights, const Gating& gating) const {
  const std::vector<Tensor> halves = halves_of(gate_up, gating);
  const GatedTerms terms(halves, gating);
  const auto& [gate, up, sigmoid] = terms;
  const Tensor gradient = hidden * weights.unsqueeze(1);
  const Tensor slope = sigmoid * (1 + gate * (1 - sigmoid) * (gate.square() * (3 * gating.cubic) + gating.alpha));
  halves[0].copy_((gradient * up * slope).masked_fill_(halves[0].to(at::kFloat) > gating.limit, 0));
  halves[1].copy_((gradient * gate * sigmoid).masked_fill_(halves[1].to(at::kFloat).abs() > gating.limit, 0));
  const Tensor product = terms.product();
  d_weights.copy_((product * hidden).sum(1));
  hidden.copy_(product * weights.unsqueeze(1));
}

Tensor ExpertKernels::combine(const Tensor& values, const Routing& routing) const {
  return values.index_select(0, routing.rows.flatten()).unflatten(0, routing.rows.sizes()).sum(1);
}

const ExpertKernels& expert_kernels_for(const Tensor& operand) {
  static const std::unique_ptr<ExpertKernels> kForCpu = make_cpu_expert_kernels(widest_vector_unit());
  if (!backend_of(operand).is_gpu) return *kForCpu;
  static std::map<at::ScalarType, std::unique_ptr<ExpertKernels>> chosen;
  std::unique_ptr<ExpertKernels>& kernels = chosen[operand.scalar_type()];
  if (!kernels) kernels = choose_for_gpu(operand);
  return *kernels;
}

}  // namespace trainyard
