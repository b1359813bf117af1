#include <ATen/CPUGeneratorImpl.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/repeat_interleave.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros.h>

#include "closeness.h"
#include "kernels/attention.h"
#include "kernels/autograd.h"
#include "kernels/cpu_attention.h"
#include "kernels/cpu_cached_attention.h"
#include "kernels/reference_attention.h"
#include "ops/cross_entropy.h"
#include "ops/divergence.h"
#include "ops/elementwise.h"
#include "ops/linear.h"
#include "optim/optimizer.h"
#include "support/registry.h"

using namespace trainyard;

namespace {

Tensor noise(at::IntArrayRef shape) {
  static const at::Generator generator = at::detail::createCPUGenerator(7);
  return at::randn(shape, generator);
}

Weight trained(at::IntArrayRef shape) { return {noise(shape), at::zeros(shape), true}; }

Tensor leaf(const Tensor& values) { return values.detach().clone().requires_grad_(); }

Tensor mask_of(const Dropout& dropout, std::int64_t width) {
  return apply_dropout(at::zeros({dropout.token_keys.size(0), width}) + 1, dropout);
}

/// Reference attention in fp64, with a mask over the whole sequence.
Tensor masked_attention(const Tensor& qkv, std::int64_t num_kv_heads, const SampleBounds& samples,
                        const AttentionOptions& options) {
  const std::int64_t window = options.window;
  const std::int64_t query_heads = qkv.size(1) - 2 * num_kv_heads;
  const Tensors parts = qkv.to(at::kDouble).transpose(0, 1).split_with_sizes({query_heads, num_kv_heads, num_kv_heads});
  const auto for_each_query = [&](const Tensor& x) { return x.repeat_interleave(query_heads / num_kv_heads, 0); };
  const Tensor sample = at::repeat_interleave(at::tensor(samples.lengths));
  const Tensor distance = at::arange(qkv.size(0)).unsqueeze(1) - at::arange(qkv.size(0));
  Tensor seen = sample.unsqueeze(1).eq(sample);
  if (window != kBidirectional) seen = seen & distance.ge(0);
  if (window > 0) seen = seen & distance.lt(window);
  Tensor scores = parts[0].matmul(for_each_query(parts[1]).mT()) * options.scale.value_or(1 / std::sqrt(qkv.size(2)));
  if (options.softcap > 0) scores = options.softcap * (scores / options.softcap).tanh();
  scores = scores.masked_fill(~seen, -1e300);
  if (options.sinks.defined()) {
    scores = at::cat({scores, options.sinks.to(at::kDouble).view({-1, 1, 1}).expand({-1, qkv.size(0), 1})}, 2);
  }
  return scores.softmax(2).slice(2, 0, qkv.size(0)).matmul(for_each_query(parts[2])).transpose(0, 1);
}

}  // namespace

// tests/parity compares whole models with transformers. These tests cover the cases that it cannot reach.
class OpsTest : public QObject {
  Q_OBJECT

 private Q_SLOTS:
  /// The adapter adds a tenth of the outputs' rounding step, so it shows only in the direction of rounding.
  void smallLoraUpdateSurvivesBf16Rounding() {
    const Tensor x = noise({512, 64}).to(at::kBFloat16);
    x.select(1, 0).fill_(1);
    const Weight base{noise({96, 64}).to(at::kBFloat16)};
    const Weight a{at::zeros({1, 64})};
    a.value[0][0] = 1;
    const Weight b{at::zeros({64, 1}) + 0.002};
    const Tensor without = linear(x, {.weight = &base}).to(at::kFloat);
    const Tensor added = linear(x, {.weight = &base, .adapters = {{&a, &b, 32}}}).to(at::kFloat) - without;
    QVERIFY(std::abs(added.slice(1, 32).mean().item<double>() - 0.002) < 2e-4);
    QVERIFY(std::abs(added.slice(1, 0, 32).mean().item<double>()) < 2e-5);
  }

  void loraDropoutGradientsMatchAutograd() {
    const Weight base{noise({7, 5})};
    const Weight a = trained({2, 5});
    const Weight b = trained({3, 2});
    const Dropout dropout{at::arange(6, at::kInt), 1, 0.4};
    const Tensor x = leaf(noise({6, 5}));
    const Tensor dy = noise({6, 7});
    const Tensor y = linear(x, {.weight = &base, .adapters = {{&a, &b, 4, 1.5, dropout}}});
    run_backward({y}, {dy});

    const Tensors reference = {leaf(x), leaf(a.value), leaf(b.value)};
    const Tensor update = 1.5 * (reference[0] * mask_of(dropout, 5)).mm(reference[1].t()).mm(reference[2].t());
    const Tensor expected = reference[0].mm(base.value.t()) + at::cat({at::zeros({6, 4}), update}, 1);
    run_backward({expected}, {dy});
    VERIFY_CLOSE(y, expected, 1e-6);
    VERIFY_CLOSE(x.grad(), reference[0].grad(), 1e-6);
    VERIFY_CLOSE(a.gradient, reference[1].grad(), 1e-6);
    VERIFY_CLOSE(b.gradient, reference[2].grad(), 1e-6);
  }

  void chunkedLossMatchesUnchunkedLoss() {
    const Tensor targets = at::arange(10) % 4;
    for (const auto& [chunk_rows, scale, softcap] : {std::tuple{1, 1.0, 0.0}, {3, 0.6, 0}, {4, 1, 2}, {100, 1.7, 3}}) {
      const Weight head = trained({4, 6});
      const Tensor hidden = leaf(noise({10, 6}));
      const CrossEntropy result =
          head_cross_entropy(hidden, {head, nullptr, scale, softcap}, targets, 0.25, chunk_rows);

      const Tensor reference_head = leaf(head.value);
      const Tensor scaled = scale * hidden.mm(reference_head.t());
      const Tensor logits = softcap > 0 ? softcap * (scaled / softcap).tanh() : scaled;
      const Tensor losses = at::cross_entropy_loss(logits, targets, {}, at::Reduction::None);
      run_backward({0.25 * losses.sum()}, {});
      VERIFY_CLOSE(head_logits(hidden.detach(), {head, nullptr, scale, softcap}), logits, 1e-6);
      VERIFY_CLOSE(result.losses, losses, 1e-6);
      QVERIFY(result.correct.equal(logits.argmax(1).eq(targets)));
      VERIFY_CLOSE(result.hidden_gradient, hidden.grad(), 1e-6);
      VERIFY_CLOSE(head.gradient, reference_head.grad(), 1e-6);
    }
  }

  void rowWeightsThatDependOnTheLossesMatchAutograd() {
    const Tensor targets = at::arange(10) % 4;
    for (const bool is_trained : {true, false}) {
      Weight head = trained({4, 6});
      head.trained = is_trained;
      const Tensor hidden = leaf(noise({10, 6}));
      const HeadWeights capped = HeadWeights{head, nullptr, 0.6, 2}.at_temperature(0.7);
      const auto slopes = [](const Tensor& losses) { return losses.cos(); };
      const CrossEntropy result = weighted_cross_entropy(hidden, capped, targets, 0.25, 3, {slopes});

      const Tensor reference_head = leaf(head.value);
      const Tensor logits = 2 * (0.6 * hidden.mm(reference_head.t()) / 2).tanh() / 0.7;
      run_backward({0.25 * at::cross_entropy_loss(logits, targets, {}, at::Reduction::None).sin().sum()}, {});
      VERIFY_CLOSE(result.hidden_gradient, hidden.grad(), 1e-6);
      if (is_trained) VERIFY_CLOSE(head.gradient, reference_head.grad(), 1e-6);
    }
  }

  void chunkedDivergenceMatchesAutograd() {
    const Tensor targets = at::arange(10) % 4;
    const auto kl = [](const Tensor& p, const Tensor& q) { return (p * (p / q).log()).sum(1); };
    for (const auto& [beta, teacher_columns] : {std::pair{0.0, 5}, {0.3, 4}, {0.5, 7}, {1, 5}}) {
      const Weight head = trained({5, 6});
      const Weight teacher_head = trained({teacher_columns, 8});
      const Tensor hidden = leaf(noise({10, 6}));
      const Tensor teacher_hidden = noise({10, 8});
      const Divergence result = head_divergence({hidden, {head, nullptr, 0.6, 2}},
                                                {teacher_hidden, {teacher_head, nullptr, 0.5}}, targets, beta, 0.25, 3);

      const Tensor reference_head = leaf(head.value);
      const int columns = std::min(5, teacher_columns);
      const Tensor q = (2 * (0.6 * hidden.mm(reference_head.t()) / 2).tanh()).slice(1, 0, columns).softmax(1);
      const Tensor p = (0.5 * teacher_hidden.mm(teacher_head.value.t())).slice(1, 0, columns).softmax(1);
      const Tensor mixture = beta * p + (1 - beta) * q;
      Tensor losses = beta * kl(p, mixture) + (1 - beta) * kl(q, mixture);
      if (beta == 0 || beta == 1) losses = beta == 0 ? kl(p, q) : kl(q, p);
      run_backward({0.25 * losses.sum()}, {});
      VERIFY_CLOSE(result.losses, losses, 1e-5);
      VERIFY_CLOSE(result.forward_kl, kl(p, q), 1e-5);
      QVERIFY(result.correct.equal(q.argmax(1).eq(targets)));
      VERIFY_CLOSE(result.hidden_gradient, hidden.grad(), 1e-5);
      VERIFY_CLOSE(head.gradient, reference_head.grad(), 1e-5);
    }
  }

  void tiledAndReferenceAttentionMatchMaskedAttention_data() {
    QTest::addColumn<int>("width");
    QTest::addColumn<int>("window");
    for (const int width : {6, 64, 80}) {
      for (const int window : {-1, 0, 1, 17, 70}) QTest::addRow("%d wide, window %d", width, window) << width << window;
    }
  }

  void tiledAndReferenceAttentionMatchMaskedAttention() {
    QFETCH(const int, width);
    QFETCH(const int, window);
    const SampleBounds samples{{1, 64, 171, 17, 65}};
    const Tensor reference = leaf(2 * noise({samples.total(), 6 + 2 * 2, width}));
    const Tensor dy = noise({samples.total(), 6, width});
    const Tensor expected = masked_attention(reference, 2, samples, {window});
    run_backward({expected}, {dy.to(at::kDouble)});
    const auto verify = [&](const auto& attend, auto... unit) {
      const Tensor qkv = leaf(reference);
      const Tensor output = attend(qkv, 2, samples, AttentionOptions{window}, unit...);
      run_backward({output}, {dy});
      VERIFY_CLOSE(output, expected, 1e-5);
      VERIFY_CLOSE(qkv.grad(), reference.grad(), 1e-5);
    };
    verify(reference_attention);
    for (const VectorUnit unit : {VectorUnit::kBaseline, VectorUnit::kAvx2, VectorUnit::kAvx512}) {
      if (unit <= widest_vector_unit()) verify(cpu_attention, unit);
    }
  }

  /// The bounds are four roundings of the dtype.
  void tiledAttentionIn16BitsMatchesMaskedAttention() {
    const SampleBounds samples{{1, 64, 171, 17, 65}};
    for (const auto& [dtype, bound] : {std::pair{at::kBFloat16, 0x1p-6}, {at::kHalf, 0x1p-9}}) {
      for (const auto& [width, window] : {std::pair{6, 0}, {64, 0}, {64, -1}, {80, 70}, {128, 17}}) {
        const Tensor qkv = leaf(noise({samples.total(), 6 + 2 * 2, width}).to(dtype));
        const Tensor dy = noise({samples.total(), 6, width}).to(dtype);
        const Tensor reference = leaf(qkv.to(at::kDouble));
        const Tensor expected = masked_attention(reference, 2, samples, {window});
        const Tensor output = cpu_attention(qkv, 2, samples, {window}, widest_vector_unit());
        run_backward({expected, output}, {dy.to(at::kDouble), dy});
        VERIFY_CLOSE(output, expected, bound);
        VERIFY_CLOSE(qkv.grad(), reference.grad(), bound);
      }
    }
  }

  /// One sequence arrives in uneven parts. Five query heads share a KV head, which is more than one task takes.
  void cachedAttentionMatchesMaskedAttention() {
    for (const auto& [dtype, bound] : {std::pair{at::kFloat, 1e-5}, {at::kBFloat16, 0x1p-6}, {at::kHalf, 0x1p-9}}) {
      for (const auto& [width, window] : {std::pair{6, 0}, {64, 0}, {80, 70}, {64, 1}}) {
        const Tensor qkv = noise({200, 10 + 2 * 2, width}).to(dtype);
        const Tensor expected = masked_attention(qkv, 2, {{200}}, {window});
        for (const VectorUnit unit : {VectorUnit::kBaseline, VectorUnit::kAvx2, VectorUnit::kAvx512}) {
          const Tensor cache = (at::zeros({4, 210, width}) * NAN).to(dtype);
          Tensors parts;
          for (std::int64_t cached = 0; const std::int64_t count : {1, 1, 70, 1, 3, 123, 1}) {
            const CacheIndex index{{{.first = 5, .cached = cached, .count = count}}};
            parts.push_back(cpu_cached_attention(qkv.narrow(0, cached, count), cache, index, {window},
                                                 std::min(unit, widest_vector_unit())));
            cached += count;
          }
          VERIFY_CLOSE(at::cat(parts), expected, bound);
        }
      }
    }
  }

  void scaleCapAndSinksMatchMaskedAttention_data() {
    QTest::addColumn<int>("width");
    QTest::addColumn<int>("window");
    QTest::addColumn<double>("softcap");
    QTest::addColumn<bool>("has_sinks");
    QTest::addRow("scale, heads of 512") << 512 << 0 << 0.0 << false;
    QTest::addRow("cap, heads of 256") << 256 << 70 << 2.0 << false;
    QTest::addRow("sinks") << 64 << 17 << 0.0 << true;
    QTest::addRow("both") << 6 << 0 << 50.0 << true;
  }

  void scaleCapAndSinksMatchMaskedAttention() {
    QFETCH(const int, width);
    QFETCH(const int, window);
    QFETCH(const double, softcap);
    QFETCH(const bool, has_sinks);
    const SampleBounds samples{{150, 1, 17, 65}};
    const Tensor sinks = 3 * noise({10});
    const auto new_options = [&] {
      return AttentionOptions{window, 3 / std::sqrt(width), softcap, has_sinks ? leaf(sinks) : Tensor()};
    };
    const Tensor reference = leaf(noise({samples.total(), 10 + 2 * 2, width}));
    const Tensor dy = noise({samples.total(), 10, width});
    const AttentionOptions reference_options = new_options();
    const Tensor expected = masked_attention(reference, 2, samples, reference_options);
    run_backward({expected}, {dy.to(at::kDouble)});

    const auto verify = [&](const auto& attend, const auto& attend_cached, auto... unit) {
      const Tensor qkv = leaf(reference);
      const AttentionOptions options = new_options();
      const Tensor output = attend(qkv, 2, samples, options, unit...);
      run_backward({output}, {dy});
      VERIFY_CLOSE(output, expected, 1e-5);
      VERIFY_CLOSE(qkv.grad(), reference.grad(), 1e-5);
      if (has_sinks) VERIFY_CLOSE(options.sinks.grad(), reference_options.sinks.grad(), 1e-5);

      const Tensor cache = at::zeros({4, 160, width}) * NAN;
      Tensors parts;
      for (std::int64_t cached = 0; const std::int64_t count : {1, 1, 90, 1, 56, 1}) {
        const CacheIndex index{{{.first = 5, .cached = cached, .count = count}}};
        parts.push_back(attend_cached(qkv.detach().narrow(0, cached, count), cache, index, options, unit...));
        cached += count;
      }
      VERIFY_CLOSE(at::cat(parts), expected.slice(0, 0, 150), 1e-5);
    };
    verify(reference_attention, reference_cached_attention);
    for (const VectorUnit unit : {VectorUnit::kBaseline, VectorUnit::kAvx2, VectorUnit::kAvx512}) {
      if (unit <= widest_vector_unit()) verify(cpu_attention, cpu_cached_attention, unit);
    }
  }

  void packedSamplesDoNotSeeEachOther() {
    const Tensor second = noise({3, 8, 4});
    const auto second_after = [&](const Tensor& first) {
      return packed_attention(at::cat({first, second}), 2, {{first.size(0), 3}}).slice(0, first.size(0));
    };
    QVERIFY(second_after(noise({5, 8, 4})).equal(second_after(noise({9, 8, 4}))));
  }

  void bf16RopeKeepsAdjacentPositionsApart() {
    const RopeCosSin rope_angles = make_rope_cos_sin(at::arange(256, 258), at::zeros({1}) + 1, at::kBFloat16);
    VERIFY_CLOSE(rope_angles.sin.flatten(), at::arange(256, 258, at::kDouble).sin(), 4e-3);
  }

  void dropoutIsUnbiasedAndIndependent() {
    const Tensor keys = at::arange(1000, at::kInt);
    const Tensor mask = mask_of({keys, 1, 0.25}, 500);
    // Five standard deviations of a mean over half a million elements.
    const auto near_one = [](const Tensor& values) { return std::abs(values.mean().item<double>() - 1) < 7e-3; };
    QVERIFY(std::abs(mask.eq(0).to(at::kFloat).mean().item<double>() - 0.25) < 3e-3);
    QVERIFY(near_one(mask));
    QVERIFY(near_one(mask * mask_of({keys, 2, 0.25}, 500)));
    QVERIFY(near_one(mask * mask.roll(1, 0)));
    QVERIFY(near_one(mask * mask.roll(1, 1)));
    QVERIFY(mask.slice(0, 10, 20).equal(mask_of({keys.slice(0, 10, 20), 1, 0.25}, 500)));
  }

  void sumsOfSquaresStayAccurateWhenLarge() {
    for (const std::int64_t size : {5, 1024, 20'000'003}) {
      const Tensor values = noise({size});
      VERIFY_CLOSE(sum_of_squares(values), values.to(at::kDouble).square().sum(), 1e-6);
    }
  }
};

TRAINYARD_TEST(OpsTest)
#include "ops_test.moc"
