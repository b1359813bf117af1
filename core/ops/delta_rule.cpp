#include "ops/delta_rule.h"

#include "kernels/autograd.h"
#include "kernels/cpu_delta_rule.h"
#include "kernels/matmul.h"

namespace trainyard {
namespace {

const DeltaRuleKernels& kernels_on(const Tensor& operand) {
  static const std::unique_ptr<DeltaRuleKernels> kForCpu = make_cpu_delta_rule(widest_vector_unit());
  static const DeltaRuleKernels kBatched;
  return backend_of(operand).is_gpu ? kBatched : *kForCpu;
}

DeltaRuleInputs inputs_of(const Tensor& x, const DeltaRule& layer) {
  return {
      layer.shape, layer.norm_eps, {layer.conv->value, layer.dt_bias->value, layer.a_log->value, layer.norm->value}, x};
}

/// Counts the recurrence's three products with the state, and not the extra work of chunks or of recomputation.
double forward_flops(const Tensor& x, const DeltaRuleShape& shape) {
  return 2 * static_cast<double>(3 * x.size(0) * shape.state_elements());
}

Tensor gradient_of(const Weight* weight) { return weight->trained ? weight->gradient : Tensor(); }

}  // namespace

Tensor packed_delta_rule(const Tensor& projected, const DeltaRule& layer, const SampleBounds& samples) {
  const Tensor x = projected.detach().contiguous();
  total_flops() += forward_flops(x, layer.shape);
  const DeltaRuleResult result = kernels_on(x).forward(inputs_of(x, layer), samples.lengths);

  const auto backward = [x, layer, lengths = samples.lengths, saved = result.saved](const Tensor& dy) {
    total_flops() += 2 * forward_flops(x, layer.shape);
    const DeltaRuleWeights gradients{gradient_of(layer.conv), gradient_of(layer.dt_bias), gradient_of(layer.a_log),
                                     gradient_of(layer.norm)};
    return kernels_on(x).backward(inputs_of(x, layer), lengths, saved, dy.contiguous(), gradients);
  };
  const bool trains = layer.conv->trained || layer.dt_bias->trained || layer.a_log->trained || layer.norm->trained;
  return with_backward(result.output, projected, trains, backward);
}

Tensor cached_delta_rule(const Tensor& projected, const DeltaRule& layer, const KvCache& cache, std::size_t id) {
  total_flops() += forward_flops(projected, layer.shape);
  return kernels_on(projected).extend(inputs_of(projected.contiguous(), layer), cache.sequences(), cache.states(id));
}

}  // namespace trainyard
