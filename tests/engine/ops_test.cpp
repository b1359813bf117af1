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
#include "kernels/matmul.h"
#include "kernels/reference_attention.h"
#include "ops/cross_entropy.h"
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
  return drop(at::zeros({dropout.token_keys.size(0), width}) + 1, dropout);
}

/// In fp64, under a mask over the whole sequence.
Tensor masked_attention(const Tensor& heads, std::int64_t kv_heads, const SampleBounds& samples, std::int64_t window) {
  const std::int64_t query_heads = heads.size(1) - 2 * kv_heads;
  const Tensors parts = heads.to(at::kDouble).transpose(0, 1).split_with_sizes({query_heads, kv_heads, kv_heads});
  const auto for_each_query = [&](const Tensor& x) { return x.repeat_interleave(query_heads / kv_heads, 0); };
  const Tensor sample = at::repeat_interleave(at::tensor(samples.lengths));
  const Tensor distance = at::arange(heads.size(0)).unsqueeze(1) - at::arange(heads.size(0));
  Tensor seen = sample.unsqueeze(1).eq(sample);
  if (window != kBothWays) seen = seen & distance.ge(0);
  if (window > 0) seen = seen & distance.lt(window);
  const Tensor scores = parts[0].matmul(for_each_query(parts[1]).mT()) / std::sqrt(heads.size(2));
  return scores.masked_fill(~seen, -1e300).softmax(2).matmul(for_each_query(parts[2])).transpose(0, 1);
}

}  // namespace

// Whole models are held to transformers in tests/parity. These are the cases that it cannot reach.
class OpsTest : public QObject {
  Q_OBJECT

 private Q_SLOTS:
  /// It adds a tenth of the outputs' rounding step, so it shows only in which way they round.
  void aSmallAdapterIsNotLostInSixteenBits() {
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

  void adapterDropoutHasAutogradsGradients() {
    const Weight base{noise({7, 5})};
    const Weight a = trained({2, 5});
    const Weight b = trained({3, 2});
    const Dropout dropout{at::arange(6, at::kInt), 1, 0.4};
    const Tensor x = leaf(noise({6, 5}));
    const Tensor dy = noise({6, 7});
    const Tensor y = linear(x, {.weight = &base, .adapters = {{&a, &b, 4, 1.5, dropout}}});
    run_backward({y}, {dy});

    const Tensors plain = {leaf(x), leaf(a.value), leaf(b.value)};
    const Tensor update = 1.5 * (plain[0] * mask_of(dropout, 5)).mm(plain[1].t()).mm(plain[2].t());
    const Tensor expected = plain[0].mm(base.value.t()) + at::cat({at::zeros({6, 4}), update}, 1);
    run_backward({expected}, {dy});
    VERIFY_CLOSE(y, expected, 1e-6);
    VERIFY_CLOSE(x.grad(), plain[0].grad(), 1e-6);
    VERIFY_CLOSE(a.gradient, plain[1].grad(), 1e-6);
    VERIFY_CLOSE(b.gradient, plain[2].grad(), 1e-6);
  }

  /// Large enough for the kernels that some CPUs use in place of LibTorch's own.
  void largeProductsEqualThoseInDoublePrecision() {
    const Tensor a = noise({70, 515});
    for (const Tensor& b : {noise({515, 520}), noise({520, 515}).t()}) {
      VERIFY_CLOSE(product(a, b), a.to(at::kDouble).mm(b.to(at::kDouble)), 2e-6);
    }
  }

  void theChunkedLossEqualsTheWholeOne() {
    const Tensor targets = at::arange(10) % 4;
    for (const std::int64_t chunk_rows : {1, 3, 4, 100}) {
      const Weight head = trained({4, 6});
      const Tensor hidden = leaf(noise({10, 6}));
      const CrossEntropy result = head_cross_entropy(hidden, {head}, targets, 0.25, chunk_rows);

      const Tensor plain_head = leaf(head.value);
      const Tensor logits = hidden.mm(plain_head.t());
      const Tensor losses = at::cross_entropy_loss(logits, targets, {}, at::Reduction::None);
      run_backward({0.25 * losses.sum()}, {});
      VERIFY_CLOSE(result.losses, losses, 1e-6);
      QVERIFY(result.hits.equal(logits.argmax(1).eq(targets)));
      VERIFY_CLOSE(result.hidden_gradient, hidden.grad(), 1e-6);
      VERIFY_CLOSE(head.gradient, plain_head.grad(), 1e-6);
    }
  }

  void tiledAndPlainAttentionEqualMaskedAttention_data() {
    QTest::addColumn<int>("width");
    QTest::addColumn<int>("window");
    for (const int width : {6, 64, 80}) {
      for (const int window : {-1, 0, 1, 17, 70}) QTest::addRow("%d wide, window %d", width, window) << width << window;
    }
  }

  void tiledAndPlainAttentionEqualMaskedAttention() {
    QFETCH(const int, width);
    QFETCH(const int, window);
    const SampleBounds samples{{1, 64, 171, 17, 65}};
    const Tensor plain = leaf(2 * noise({samples.total(), 6 + 2 * 2, width}));
    const Tensor dy = noise({samples.total(), 6, width});
    const Tensor expected = masked_attention(plain, 2, samples, window);
    run_backward({expected}, {dy.to(at::kDouble)});
    const auto verify = [&](const auto& attend, auto... unit) {
      const Tensor heads = leaf(plain);
      const Tensor output = attend(heads, 2, samples, window, unit...);
      run_backward({output}, {dy});
      VERIFY_CLOSE(output, expected, 1e-5);
      VERIFY_CLOSE(heads.grad(), plain.grad(), 1e-5);
    };
    verify(attend_sample_by_sample);
    for (const VectorUnit unit : {VectorUnit::kBaseline, VectorUnit::kAvx2, VectorUnit::kAvx512}) {
      if (unit <= widest_vector_unit()) verify(attend_in_tiles, unit);
    }
  }

  void packedSamplesDoNotSeeEachOther() {
    const Tensor second = noise({3, 8, 4});
    const auto second_after = [&](const Tensor& first) {
      return packed_attention(at::cat({first, second}), 2, {{first.size(0), 3}}).slice(0, first.size(0));
    };
    QVERIFY(second_after(noise({5, 8, 4})).equal(second_after(noise({9, 8, 4}))));
  }

  void bf16KeepsNeighbouringPositionsApart() {
    const Rotation rotation = make_rotation(at::arange(256, 258), at::zeros({1}) + 1, at::kBFloat16);
    VERIFY_CLOSE(rotation.sin.flatten(), at::arange(256, 258, at::kDouble).sin(), 4e-3);
  }

  void dropoutIsFairAndIndependent() {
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
