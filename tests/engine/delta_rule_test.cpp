#include <ATen/ATen.h>
#include <ATen/Parallel.h>

#include <QTest>
#include <cmath>
#include <numeric>

#include "closeness.h"
#include "kernels/autograd.h"
#include "kernels/cpu_delta_rule.h"
#include "support/registry.h"

using namespace trainyard;

namespace {

using Lengths = std::vector<std::int64_t>;

constexpr DeltaRuleShape kAwkward{2, 6, 10, 7, 4};

DeltaRuleInputs random_inputs(const DeltaRuleShape& shape, const Lengths& lengths, at::ScalarType dtype = at::kFloat) {
  at::manual_seed(1);
  const std::int64_t heads = shape.num_value_heads;
  // The heads' memories range from hundreds of tokens to less than one.
  return {shape,
          1e-5,
          {at::randn({shape.conv_channels(), 1, shape.conv_width}).to(dtype), at::randn({heads}),
           at::linspace(-6, 3, heads), at::randn({shape.value_dim}).to(dtype)},
          at::randn({std::reduce(lengths.begin(), lengths.end()), shape.first_rate() + 2 * heads}).to(dtype)};
}

Tensor random_gradient(const DeltaRuleInputs& inputs) {
  return at::randn({inputs.projected.size(0), inputs.shape.value_size()}).to(inputs.projected.dtype());
}

/// One sample, a token at a time.
Tensor recurrence(const Tensor& x, const DeltaRuleWeights& weights, const DeltaRuleShape& shape, double eps) {
  const std::int64_t heads = shape.num_value_heads;
  const Tensors parts = x.split_with_sizes({shape.conv_channels(), shape.value_size(), heads, heads}, 1);
  const Tensor padded = at::constant_pad_nd(parts[0], {0, 0, shape.conv_width - 1, 0});
  const Tensors qkv = at::silu((padded.unfold(0, shape.conv_width, 1) * weights.conv.squeeze(1)).sum(2))
                          .split_with_sizes({shape.key_size(), shape.key_size(), shape.value_size()}, 1);
  const auto unit_heads = [&](const Tensor& flat) {
    const Tensor each = flat.unflatten(1, {-1, shape.key_dim}).repeat_interleave(shape.group_size(), 1);
    return (each / (each.square().sum(2, true) + 1e-6).sqrt()).unsqueeze(3);
  };
  const Tensors q = (unit_heads(qkv[0]) / std::sqrt(shape.key_dim)).unbind();
  const Tensors k = unit_heads(qkv[1]).unbind();
  const Tensors v = qkv[2].unflatten(1, {heads, 1, -1}).unbind();
  const Tensors beta = parts[2].sigmoid().unflatten(1, {heads, 1, 1}).unbind();
  const Tensors decay =
      (-weights.a_log.exp() * at::softplus(parts[3] + weights.dt_bias)).exp().unflatten(1, {heads, 1, 1}).unbind();
  Tensor state = at::zeros({heads, shape.key_dim, shape.value_dim}, x.options());
  Tensors outputs;
  outputs.reserve(q.size());
  for (std::size_t t = 0; t < q.size(); ++t) {
    state = state * decay[t];
    state = state + k[t] * beta[t] * (v[t] - (k[t] * state).sum(1, true));
    outputs.push_back((q[t] * state).sum(1));
  }
  const Tensor o = at::stack(outputs);
  return (weights.norm * o / (o.square().mean(2, true) + eps).sqrt()).flatten(1) * at::silu(parts[1]);
}

/// The output, and the gradients of the input and of each weight, from autograd in fp64.
Tensors expected_results(const DeltaRuleInputs& inputs, const Lengths& lengths, const Tensor& dy) {
  const auto leaf = [](const Tensor& x) { return x.to(at::kDouble).requires_grad_(); };
  const Tensor x = leaf(inputs.projected);
  const auto& [conv, dt_bias, a_log, norm] = inputs.weights;
  const DeltaRuleWeights weights{leaf(conv), leaf(dt_bias), leaf(a_log), leaf(norm)};
  Tensors outputs = x.split_with_sizes(lengths);
  for (Tensor& sample : outputs) sample = recurrence(sample, weights, inputs.shape, inputs.norm_eps);
  const Tensor y = at::cat(outputs);
  run_backward({y}, {dy.to(at::kDouble)});
  return {y.detach(), x.grad(), weights.conv.grad(), weights.dt_bias.grad(), weights.a_log.grad(), weights.norm.grad()};
}

Tensors results_of(const DeltaRuleKernels& kernels, const DeltaRuleInputs& inputs, const Lengths& lengths,
                   const Tensor& dy) {
  // Gradients accumulate, so they do not start from zero.
  const auto start = [](const Tensor& x) { return at::ones(x.sizes()); };
  const auto& [conv, dt_bias, a_log, norm] = inputs.weights;
  const DeltaRuleWeights sums{start(conv), start(dt_bias), start(a_log), start(norm)};
  const DeltaRuleResult result = kernels.forward(inputs, lengths);
  const Tensor dx = kernels.backward(inputs, lengths, result.saved, dy, sums);
  return {result.output, dx, sums.conv - 1, sums.dt_bias - 1, sums.a_log - 1, sums.norm - 1};
}

std::vector<std::unique_ptr<DeltaRuleKernels>> implementations() {
  std::vector<std::unique_ptr<DeltaRuleKernels>> all;
  all.push_back(std::make_unique<DeltaRuleKernels>());
  for (const VectorUnit unit : {VectorUnit::kBaseline, VectorUnit::kAvx2, VectorUnit::kAvx512}) {
    if (unit <= widest_vector_unit()) all.push_back(make_cpu_delta_rule(unit));
  }
  return all;
}

void compare_with_recurrence(const DeltaRuleInputs& inputs, const Lengths& lengths, double bound) {
  const Tensor dy = random_gradient(inputs);
  const Tensors expected = expected_results(inputs, lengths, dy);
  for (int number = 0; const auto& kernels : implementations()) {
    const Tensors actual = results_of(*kernels, inputs, lengths, dy);
    for (std::size_t i = 0; i < expected.size(); ++i) {
      const double difference = testing::relative_difference(actual[i], expected[i]);
      QVERIFY2(difference <= bound,
               qPrintable(QString("Result %1 of implementation %2 is off by %3").arg(i).arg(number).arg(difference)));
    }
    ++number;
  }
}

}  // namespace

class DeltaRuleTest : public QObject {
  Q_OBJECT

 private Q_SLOTS:
  void matchesTheRecurrence() {
    // The lengths lie around the ends of chunks and of the CPU's segments, and below the convolution's width.
    const std::vector<std::pair<DeltaRuleShape, Lengths>> cases = {{kAwkward, {1, 65, 2, 200, 32, 33, 64, 17}},
                                                                   {{1, 2, 16, 20, 2}, {513, 3, 1030}},
                                                                   {{2, 2, 128, 128, 4}, {70, 5}},
                                                                   {{1, 3, 24, 8, 1}, {40, 1}}};
    for (const auto& [shape, lengths] : cases) compare_with_recurrence(random_inputs(shape, lengths), lengths, 2e-5);
  }

  void roundsOnceIn16Bits() {
    const Lengths lengths = {70, 9};
    compare_with_recurrence(random_inputs(kAwkward, lengths, at::kBFloat16), lengths, 1.0 / 256);
    compare_with_recurrence(random_inputs(kAwkward, lengths, at::kHalf), lengths, 1.0 / 2048);
  }

  void staysAccurateWhenATokenRepeats() {
    const Lengths lengths = {130};
    DeltaRuleInputs inputs = random_inputs(kAwkward, lengths);
    // Equal keys with β near 1 make the triangular system as hard as it gets.
    inputs.projected.slice(1, 0, 2 * kAwkward.key_size())
        .copy_(inputs.projected[0].slice(0, 0, 2 * kAwkward.key_size()).clone());
    inputs.projected.narrow(1, kAwkward.first_rate(), kAwkward.num_value_heads).add_(5);
    compare_with_recurrence(inputs, lengths, 1e-4);
  }

  void cpuResultsDependOnNeitherPackingNorThreads() {
    const auto kernels = make_cpu_delta_rule(widest_vector_unit());
    const Lengths lengths = {90, 600, 3, 41};
    DeltaRuleInputs inputs = random_inputs(kAwkward, lengths);
    const Tensor dy = random_gradient(inputs);
    const int threads = at::get_num_threads();
    at::set_num_threads(1);
    const Tensors packed = results_of(*kernels, inputs, lengths, dy);
    at::set_num_threads(3);
    const Tensors threaded = results_of(*kernels, inputs, lengths, dy);
    at::set_num_threads(threads);
    for (std::size_t i = 0; i < packed.size(); ++i) QVERIFY(packed[i].equal(threaded[i]));

    inputs.projected = inputs.projected.narrow(0, 90, 600);
    const Tensors alone = results_of(*kernels, inputs, {600}, dy.narrow(0, 90, 600));
    for (const int i : {0, 1}) QVERIFY(alone[i].equal(packed[i].narrow(0, 90, 600)));
  }

  void continuesFromCachedStates() {
    const Lengths lengths = {140, 6, 75};
    // The new tokens of each sequence in each pass.
    const std::vector<Lengths> passes = {{2, 1, 0}, {1, 1, 70}, {130, 2, 1}, {1, 1, 1}, {6, 1, 3}};
    for (const DeltaRuleShape& shape : {kAwkward, DeltaRuleShape{1, 1, 16, 16, 1}}) {
      const DeltaRuleInputs whole = random_inputs(shape, lengths);
      const Tensors samples = whole.projected.split_with_sizes(lengths);
      const Tensors expected = expected_results(whole, lengths, random_gradient(whole))[0].split_with_sizes(lengths);
      for (const auto& kernels : implementations()) {
        const Tensor states =
            at::full({4, shape.state_elements() + (shape.conv_width - 1) * shape.conv_channels()}, NAN);
        Lengths cached(lengths.size());
        for (const Lengths& counts : passes) {
          std::vector<CachedSequence> sequences;
          Tensors rows;
          Tensors wanted;
          for (std::int64_t i = 0; i < std::ssize(counts); ++i) {
            if (counts[i] > 0) sequences.push_back({.cached = cached[i], .count = counts[i], .slot = 3 - i});
            rows.push_back(samples[i].narrow(0, cached[i], counts[i]));
            wanted.push_back(expected[i].narrow(0, cached[i], counts[i]));
            cached[i] += counts[i];
          }
          VERIFY_CLOSE(kernels->extend({shape, whole.norm_eps, whole.weights, at::cat(rows)}, sequences, states),
                       at::cat(wanted), 2e-5);
        }
      }
    }
  }
};

TRAINYARD_TEST(DeltaRuleTest)
#include "delta_rule_test.moc"
