// Checks mix_experts() against autograd on a dense mixture, in which every token goes through every expert.

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Parallel.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/randint.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/silu.h>
#include <ATen/ops/zeros.h>

#include <QTest>
#include <list>

#include "closeness.h"
#include "kernels/experts.h"
#include "kernels/matmul.h"
#include "kernels/mxfp4.h"
#include "kernels/nf4.h"
#include "ops/elementwise.h"
#include "ops/experts.h"
#include "support/registry.h"

using namespace trainyard;

namespace {

constexpr std::int64_t kExperts = 9;
constexpr std::int64_t kTopK = 3;
constexpr std::int64_t kHidden = 264;
constexpr std::int64_t kSize = 24;
constexpr std::int64_t kRank = 3;
/// The last expert is never chosen.
constexpr std::int64_t kIdle = kExperts - 1;

struct Options {
  bool like_gpt_oss = false;  ///< Transposed, biased and clamped.
  bool lora = false;
  double dropout = 0;
  std::optional<BlockFormat> format;
  std::int64_t tokens = 50;
};

class Mixture {
 public:
  explicit Mixture(const Options& options) : options_(options) {
    if (options.like_gpt_oss) experts_.gating = {.alpha = 1.7F, .offset = 1, .limit = 1.5F, .alternates = true};
    experts_.gate_up_proj = make_layer(kHidden, 2 * kSize, up_);
    experts_.down_proj = make_layer(kSize, kHidden, down_);
  }

  /// The output, and the gradients of the input, the routing weights and each trained weight.
  Tensors fused() {
    for (Weight& weight : weights_) weight.gradient = at::zeros(weight.value.sizes());
    Tensors results = run([&](const Tensor& x, const Tensor& shares) {  //
      return mix_experts({x}, chosen_, shares, experts_);
    });
    for (const Weight& weight : weights_) {
      if (weight.trained) results.push_back(weight.gradient);
    }
    return results;
  }

  /// The same, by autograd.
  Tensors dense() {
    Tensors results = run([&](const Tensor& x, const Tensor& shares) {
      const Tensor all_shares = at::zeros({options_.tokens, kExperts}).scatter(1, chosen_, shares);
      Tensor y = at::zeros(x.sizes());
      for (std::int64_t expert = 0; expert < kExperts; ++expert) {
        const Tensor hidden = activate(project(x, up_, experts_.gate_up_proj, expert));
        y = y + project(hidden, down_, experts_.down_proj, expert) * all_shares.narrow(1, expert, 1);
      }
      return y;
    });
    for (const Tensor& leaf : leaves_) results.push_back(leaf.grad());
    return results;
  }

  void poison_idle_expert() {
    for (const Weight& weight : weights_) weight.value[kIdle].fill_(NAN);
  }

 private:
  struct DenseLayer {
    Tensor weight;  ///< [experts, outputs, inputs]
    Tensor bias;
    Tensor a;
    Tensor b;
  };

  Tensor random(at::IntArrayRef shape) { return at::randn(shape, generator_); }

  const Weight* add_weight(at::IntArrayRef shape, bool trained, Tensor& dense) {
    const Weight& weight = weights_.emplace_back(Weight{random(shape) / 10, {}, trained});
    dense = weight.value.clone().requires_grad_(trained);
    if (trained) leaves_.push_back(dense);
    return &weight;
  }

  StackedLinear make_layer(std::int64_t inputs, std::int64_t outputs, DenseLayer& dense) {
    const bool transposed = options_.like_gpt_oss;
    StackedLinear layer{.inputs = inputs, .outputs = outputs, .transposed = transposed};
    layer.weight = add_weight({kExperts, transposed ? inputs : outputs, transposed ? outputs : inputs}, !options_.lora,
                              dense.weight);
    if (options_.format) quantize(weights_.back(), dense.weight);
    if (transposed) {
      dense.weight = dense.weight.transpose(1, 2);
      layer.bias = add_weight({kExperts, outputs}, !options_.lora, dense.bias);
    }
    if (!options_.lora) return layer;
    layer.lora_a = add_weight({kExperts, kRank, inputs}, true, dense.a);
    layer.lora_b = add_weight({kExperts, outputs, kRank}, true, dense.b);
    layer.lora_scale = 0.7;
    layer.dropout = {at::arange(options_.tokens, at::kInt) * 7919, static_cast<std::uint32_t>(inputs),
                     options_.dropout};
    return layer;
  }

  /// MXFP4 is tested only with transposed weights.
  void quantize(Weight& weight, Tensor& dense) {
    weight.quantized_columns = dense.size(2);
    weight.block_format = *options_.format;
    if (options_.format == BlockFormat::kNf4) {
      weight.value = quantize_nf4(dense);
      dense = Kernels().dequantize(weight.value, at::kFloat).view(dense.sizes());
      return;
    }
    const std::int64_t groups = dense.numel() / 32;
    weight.value = pack_mxfp4(at::randint(256, {groups, 16}, generator_, at::kByte),
                              at::randint(121, 125, {groups}, generator_, at::kByte));
    dense = dequantize_mxfp4(weight.value, at::kFloat).view({kExperts, dense.size(2), dense.size(1)}).transpose(1, 2);
  }

  static Tensor project(const Tensor& x, const DenseLayer& dense, const StackedLinear& layer, std::int64_t expert) {
    Tensor y = x.mm(dense.weight[expert].t());
    if (dense.bias.defined()) y = y + dense.bias[expert];
    if (!dense.a.defined()) return y;
    return y + apply_dropout(x, layer.dropout).mm(dense.a[expert].t()).mm(dense.b[expert].t()) * layer.lora_scale;
  }

  [[nodiscard]] Tensor activate(const Tensor& both) const {
    if (!options_.like_gpt_oss) return at::silu(both.slice(1, 0, kSize)) * both.slice(1, kSize);
    const Tensor gate = both.slice(1, 0, 2 * kSize, 2).clamp_max(1.5);
    return (both.slice(1, 1, 2 * kSize, 2).clamp(-1.5, 1.5) + 1) * gate * (gate * 1.7).sigmoid();
  }

  template <typename Forward>
  Tensors run(const Forward& forward) const {
    const Tensor x = x_.clone().requires_grad_();
    const Tensor shares = shares_.clone().requires_grad_();
    const Tensor y = forward(x, shares);
    run_backward({y}, {dy_});
    return {y.detach(), x.grad(), shares.grad()};
  }

  Options options_;
  at::Generator generator_ = at::detail::createCPUGenerator(1);
  Tensor x_ = random({options_.tokens, kHidden});
  Tensor dy_ = random({options_.tokens, kHidden});
  Tensor shares_ = random({options_.tokens, kTopK});
  // The first experts are chosen far more often than the last.
  Tensor chosen_ = std::get<1>((random({options_.tokens, kIdle}) - at::arange(kIdle) / 2).topk(kTopK, 1));
  Experts experts_{.count = kExperts};
  std::list<Weight> weights_;
  Tensors leaves_;
  DenseLayer up_;
  DenseLayer down_;
};

class CombineForgetsARow final : public ExpertKernels {
  [[nodiscard]] Tensor combine(const Tensor& values, const Routing& routing) const override {
    return ExpertKernels::combine(values, {.rows = routing.rows.slice(1, 1)});
  }
};

}  // namespace

Q_DECLARE_METATYPE(Options)

class ExpertsTest : public QObject {
  Q_OBJECT

 private Q_SLOTS:
  void bothPassesMatchADenseMixture_data() {
    QTest::addColumn<Options>("options");
    QTest::newRow("plain") << Options{};
    QTest::newRow("one token") << Options{.like_gpt_oss = true, .lora = true, .tokens = 1};
    QTest::newRow("gpt-oss") << Options{.like_gpt_oss = true};
    QTest::newRow("LoRA") << Options{.lora = true};
    QTest::newRow("LoRA, dropout") << Options{.like_gpt_oss = true, .lora = true, .dropout = 0.3};
    QTest::newRow("NF4") << Options{.lora = true, .format = BlockFormat::kNf4};
    QTest::newRow("NF4, transposed") << Options{.like_gpt_oss = true, .lora = true, .format = BlockFormat::kNf4};
    QTest::newRow("MXFP4") << Options{.like_gpt_oss = true, .lora = true, .format = BlockFormat::kMxfp4};
  }

  void bothPassesMatchADenseMixture() {
    QFETCH(Options, options);
    Mixture mixture(options);
    const Tensors actual = mixture.fused();
    const Tensors expected = mixture.dense();
    QCOMPARE(actual.size(), expected.size());
    for (std::size_t i = 0; i < expected.size(); ++i) VERIFY_CLOSE(actual[i], expected[i], 1e-5);
  }

  void theNumberOfThreadsChangesNoBit() {
    if (widest_vector_unit() == VectorUnit::kBaseline) QSKIP("Without AVX2, matmuls depend on the threads.");
    const int before = at::get_num_threads();
    Mixture mixture({.lora = true, .tokens = 300});
    std::vector<Tensors> results;
    for (const int threads : {1, 2, 5}) {
      at::set_num_threads(threads);
      results.push_back(mixture.fused());
    }
    at::set_num_threads(before);
    for (const Tensors& other : results) {
      for (std::size_t i = 0; i < other.size(); ++i) QVERIFY(other[i].equal(results.front()[i]));
    }
  }

  void onlyTheChosenExpertsAreComputed() {
    Mixture mixture({.tokens = 2});
    mixture.poison_idle_expert();
    const double before = total_flops();
    for (const Tensor& result : mixture.fused()) QVERIFY(result.isfinite().all().item<bool>());
    // Three matmuls per weight: the output and two gradients.
    QCOMPARE(total_flops() - before, 2.0 * 3 * (2 * kTopK) * (3 * kSize * kHidden));
  }

  void mxfp4HasTheSpecifiedValues() {
    const Tensor codes = at::zeros({2, 16}, at::kByte);
    codes[0][0] = 0xf1;
    codes[1][15] = 0x5a;
    const Tensor scales = at::zeros({2}, at::kByte);
    scales[0] = 129;
    scales[1] = 126;
    const Tensor expected = at::zeros({1, 64});
    for (const auto& [place, value] : {std::pair{0, 2.0}, {1, -24.0}, {62, -0.5}, {63, 1.5}})
      expected[0][place] = value;
    QVERIFY(dequantize_mxfp4(pack_mxfp4(codes, scales), at::kFloat).equal(expected));
  }

  void cpuKernelsMatchTheReference() {
    for (const VectorUnit unit : {VectorUnit::kBaseline, VectorUnit::kAvx2, VectorUnit::kAvx512}) {
      if (unit > widest_vector_unit()) continue;
      for (const at::ScalarType dtype : {at::kFloat, at::kBFloat16, at::kHalf}) {
        QVERIFY_THROWS_NO_EXCEPTION(self_test_expert_kernels(*make_cpu_expert_kernels(unit), dtype));
      }
    }
    QVERIFY_THROWS_EXCEPTION(std::runtime_error, self_test_expert_kernels(CombineForgetsARow(), at::kBFloat16));
  }
};

TRAINYARD_TEST(ExpertsTest)
#include "experts_test.moc"
