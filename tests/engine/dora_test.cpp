#include <ATen/CPUGeneratorImpl.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/zeros.h>

#include "closeness.h"
#include "kernels/autograd.h"
#include "ops/linear.h"
#include "support/registry.h"

using namespace trainyard;

namespace {

Tensor noise(at::IntArrayRef shape) {
  static const at::Generator generator = at::detail::createCPUGenerator(11);
  return at::randn(shape, generator);
}

Weight trained(at::IntArrayRef shape) { return {noise(shape), at::zeros(shape), true}; }

Tensor leaf(const Tensor& values) { return values.detach().to(at::kDouble).requires_grad_(); }

/// An adapter on three outputs of five inputs, with fp64 copies for autograd.
struct Adapter {
  std::int64_t first_output = 0;
  Dropout dropout;
  Weight a = trained({2, 5});
  Weight b = trained({3, 2});
  Weight magnitude = trained({3});
  Tensors leaves = {leaf(a.value), leaf(b.value), leaf(magnitude.value)};
  static constexpr double kScale = 1.5;

  [[nodiscard]] LoraAdapter for_linear() const { return {&a, &b, first_output, kScale, dropout, &magnitude}; }

  /// What peft adds to the base layer's output.
  [[nodiscard]] Tensor update(const Tensor& x, const Tensor& matrix) const {
    const Tensor weight = matrix.narrow(0, first_output, 3);
    const Tensor delta = kScale * leaves[1].mm(leaves[0]);
    const Tensor gains = leaves[2] / (weight + delta).norm(2, 1).detach();
    const Tensor dropped = x * apply_dropout(at::ones(x.sizes()), dropout);
    return (gains - 1) * dropped.mm(weight.t()) + gains * dropped.mm(delta.t());
  }
};

}  // namespace

class DoraTest : public QObject {
  Q_OBJECT

 private Q_SLOTS:
  void partlyAdaptedLayerMatchesAutograd_data() {
    QTest::addColumn<double>("probability");
    QTest::addColumn<bool>("transposed");
    QTest::newRow("plain") << 0.0 << false;
    QTest::newRow("dropout") << 0.4 << false;
    QTest::newRow("transposed") << 0.0 << true;
    QTest::newRow("transposed, dropout") << 0.4 << true;
  }

  void partlyAdaptedLayerMatchesAutograd() {
    QFETCH(const double, probability);
    QFETCH(const bool, transposed);
    const Tensor matrix = noise({8, 5});
    const Weight base{transposed ? matrix.t().contiguous() : matrix};
    const Weight bias{noise({8})};
    const Adapter first{0, {at::arange(6, at::kInt), 1, probability}};
    const Adapter last{5, {at::arange(6, at::kInt), 2, probability}};
    const Tensor x = noise({6, 5}).requires_grad_();
    const Tensor dy = noise({6, 8});
    const Tensor y = linear(x, {&base, &bias, transposed, {first.for_linear(), last.for_linear()}});
    run_backward({y}, {dy});

    const Tensor input = leaf(x);
    const Tensor weight = matrix.to(at::kDouble);
    const Tensor updates =
        at::cat({first.update(input, weight), at::zeros({6, 2}, at::kDouble), last.update(input, weight)}, 1);
    const Tensor expected = input.mm(weight.t()) + bias.value + updates;
    run_backward({expected}, {dy.to(at::kDouble)});
    VERIFY_CLOSE(y, expected, 1e-5);
    VERIFY_CLOSE(x.grad(), input.grad(), 1e-5);
    for (const Adapter* adapter : {&first, &last}) {
      VERIFY_CLOSE(adapter->a.gradient, adapter->leaves[0].grad(), 1e-5);
      VERIFY_CLOSE(adapter->b.gradient, adapter->leaves[1].grad(), 1e-5);
      VERIFY_CLOSE(adapter->magnitude.gradient, adapter->leaves[2].grad(), 1e-5);
    }
  }

  void smallGainSurvivesBf16Rounding() {
    const Weight base{noise({256, 64}).to(at::kBFloat16)};
    const Weight a = trained({2, 64});
    const Weight b{at::zeros({256, 2})};
    const Weight magnitude{base.value.to(at::kFloat).norm(2, 1) * 1.001};
    const Tensor x = noise({256, 64}).to(at::kBFloat16);
    const Tensor without = linear(x, {.weight = &base}).to(at::kDouble);
    const Tensor with = linear(x, {.weight = &base, .adapters = {{.a = &a, .b = &b, .magnitude = &magnitude}}});
    VERIFY_CLOSE(with.to(at::kDouble).abs().sum() / without.abs().sum() - 1, at::ones({}) * 0.001, 0.1);
  }

  void rowOfZerosStaysZero() {
    const Weight base{at::zeros({3, 5})};
    const Weight a = trained({2, 5});
    const Weight b{at::zeros({3, 2}), at::zeros({3, 2}), true};
    const Weight magnitude{at::zeros({3}), at::zeros({3}), true};
    const Tensor y =
        linear(noise({6, 5}), {.weight = &base, .adapters = {{.a = &a, .b = &b, .magnitude = &magnitude}}});
    run_backward({y}, {noise({6, 3})});
    for (const Tensor& each : {y, a.gradient, b.gradient, magnitude.gradient}) QVERIFY(each.eq(0).all().item<bool>());
  }
};

TRAINYARD_TEST(DoraTest)
#include "dora_test.moc"
