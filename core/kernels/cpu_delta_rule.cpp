#include "kernels/cpu_delta_rule.h"

#include <ATen/Context.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/zeros.h>

#include <functional>
#include <numeric>

#include "kernels/cpu_delta_heads.h"

namespace trainyard::cpu {
namespace {

/// Long decays reach subnormal numbers, which some CPUs multiply a hundred times slower.
class FlushSubnormals {
 public:
  FlushSubnormals() { at::Context::setFlushDenormal(true); }
  FlushSubnormals(const FlushSubnormals&) = delete;
  FlushSubnormals& operator=(const FlushSubnormals&) = delete;
  ~FlushSubnormals() { at::Context::setFlushDenormal(false); }
};

struct Sample {
  Index index;
  Span tokens;
  Index first_saved;  ///< Its first row among the saved states.
};

Index saved_states(Index length) { return (length - 1) / kSegment; }

/// Returns the samples longest first, so that the threads finish together.
std::vector<Sample> by_length(std::span<const Index> lengths) {
  std::vector<Sample> samples;
  samples.reserve(lengths.size());
  for (Index token = 0, saved = 0; const Index length : lengths) {
    samples.push_back({std::ssize(samples), {token, length}, saved});
    token += length;
    saved += saved_states(length);
  }
  std::ranges::sort(samples, std::greater(), [](const Sample& sample) { return sample.tokens.count; });
  return samples;
}

float* row_of(const Tensor& x, Index row) { return x.data_ptr<float>() + row * x.stride(0); }

/// Adds the rows in order. ATen's sum would split them among the threads.
Tensor sum_of_rows(const Tensor& x) {
  for (Index row = 1; row < x.size(0); ++row) add_scaled(row_of(x, row), 1, row_of(x, 0), x.stride(0));
  return x[0];
}

class CpuDeltaRule final : public DeltaRuleKernels {
 public:
  explicit CpuDeltaRule(VectorUnit unit) : unit_(unit) {}

  [[nodiscard]] DeltaRuleResult forward(const DeltaRuleInputs& inputs, std::span<const Index> lengths) const override {
    const Index states = std::transform_reduce(lengths.begin(), lengths.end(), Index{0}, std::plus(), saved_states);
    DeltaRuleResult result{empty_output(inputs), at::empty({states, inputs.shape.state_elements()}, at::kFloat)};
    for_each_task(inputs, lengths, [&](const DeltaCall& call, const Sample& sample, Index key_head) {
      HeadGroup(call, sample.tokens, key_head).forward(result.output, row_of(result.saved, sample.first_saved));
    });
    return result;
  }

  [[nodiscard]] Tensor backward(const DeltaRuleInputs& inputs, std::span<const Index> lengths, const Tensor& saved,
                                const Tensor& dy, const DeltaRuleWeights& gradients) const override {
    const DeltaRuleShape& shape = inputs.shape;
    const Index samples = std::ssize(lengths);
    const bool trains_conv = gradients.conv.defined();
    const DeltaRuleWeights sums{
        .conv = trains_conv ? at::zeros({samples, shape.conv_width, shape.conv_channels()}, at::kFloat) : Tensor(),
        .dt_bias = at::zeros({samples, shape.num_value_heads}, at::kFloat),
        .a_log = at::zeros({samples, shape.num_value_heads}, at::kFloat),
        .norm = at::zeros({samples * shape.num_key_heads, padded(shape.value_dim)}, at::kFloat)};
    Tensor dx = at::empty(inputs.projected.sizes(), inputs.projected.options());
    for_each_task(inputs, lengths, [&](const DeltaCall& call, const Sample& sample, Index key_head) {
      const WeightSums own{trains_conv ? row_of(sums.conv, sample.index) : nullptr, row_of(sums.dt_bias, sample.index),
                           row_of(sums.a_log, sample.index),
                           row_of(sums.norm, sample.index * shape.num_key_heads + key_head)};
      HeadGroup(call, sample.tokens, key_head).backward(dy, dx, row_of(saved, sample.first_saved), own);
    });
    if (trains_conv) gradients.conv.flatten(1).add_(sum_of_rows(sums.conv).t());
    if (gradients.dt_bias.defined()) gradients.dt_bias.add_(sum_of_rows(sums.dt_bias));
    if (gradients.a_log.defined()) gradients.a_log.add_(sum_of_rows(sums.a_log));
    if (gradients.norm.defined()) gradients.norm.add_(sum_of_rows(sums.norm).slice(0, 0, shape.value_dim));
    return dx;
  }

  [[nodiscard]] Tensor extend(const DeltaRuleInputs& inputs, std::span<const CachedSequence> sequences,
                              const Tensor& states) const override {
    std::vector<Index> lengths(sequences.size());
    std::ranges::transform(sequences, lengths.begin(), &CachedSequence::count);
    Tensor y = empty_output(inputs);
    for_each_task(inputs, lengths, [&](const DeltaCall& call, const Sample& sample, Index key_head) {
      const CachedSequence& sequence = sequences[sample.index];
      float* const cache = row_of(states, sequence.slot);
      const bool is_new = sequence.cached == 0;
      HeadGroup(call, sample.tokens, key_head, is_new ? nullptr : cache + inputs.shape.state_elements())
          .extend(y, cache, is_new);
    });
    return y;
  }

 private:
  static Tensor empty_output(const DeltaRuleInputs& inputs) {
    return at::empty({inputs.projected.size(0), inputs.shape.value_size()}, inputs.projected.options());
  }

  void for_each_task(const DeltaRuleInputs& inputs, std::span<const Index> lengths,
                     c10::function_ref<void(const DeltaCall&, const Sample&, Index)> work) const {
    const DeltaRuleShape& shape = inputs.shape;
    const DeltaCall call{inputs, unit_, inputs.weights.conv.flatten(1).t().to(at::kFloat).contiguous(),
                         at::zeros({padded(shape.value_dim)}, at::kFloat)};
    call.norm.slice(0, 0, shape.value_dim).copy_(inputs.weights.norm);
    const std::vector<Sample> samples = by_length(lengths);
    const Index elements = inputs.projected.numel() / std::ssize(samples) + shape.state_elements();
    const Index heads = shape.num_key_heads;
    for_each_run(heads * std::ssize(samples), elements / heads, [&](Index begin, Index end) {
      const FlushSubnormals flush;
      for (Index task = begin; task < end; ++task) work(call, samples[task / heads], task % heads);
      release_matrix_unit();
    });
  }

  VectorUnit unit_;
};

}  // namespace
}  // namespace trainyard::cpu

namespace trainyard {

std::unique_ptr<DeltaRuleKernels> make_cpu_delta_rule(VectorUnit unit) {
  return std::make_unique<cpu::CpuDeltaRule>(unit);
}

}  // namespace trainyard
