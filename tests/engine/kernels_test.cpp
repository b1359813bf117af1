#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/full.h>
#include <ATen/ops/full_like.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/zeros.h>

#include <QTest>
#include <filesystem>
#include <fstream>
#include <limits>
#include <set>
#include <stdexcept>

#include "device/nvrtc.h"
#include "kernels/cpu_attention.h"
#include "kernels/cpu_kernels.h"
#include "kernels/fallback.h"
#include "kernels/gpu_kernels.h"
#include "kernels/self_test.h"
#include "support/registry.h"

using namespace trainyard;

namespace {

struct RopeSkipsAHead : Kernels {
  [[nodiscard]] Tensor rope(const Tensor& x, std::int64_t num_rope_heads, const RopeCosSin& cos_sin,
                            int direction) const override {
    return Kernels::rope(x, num_rope_heads - 1, cos_sin, direction);
  }
};

struct ReturnsNan : Kernels {
  void glu_backward(const Tensor& /*dy*/, const GluPair& /*inputs*/, Gate /*function*/,
                    const GluPair& gradients) const override {
    gradients.up.fill_(std::numeric_limits<float>::quiet_NaN());
  }
};

QString self_test_error(const Kernels& kernels, at::ScalarType dtype) {
  try {
    self_test_kernels(kernels, dtype);
    return {};
  } catch (const std::runtime_error& error) {
    return error.what();
  }
}

}  // namespace

// tests/sim runs the CUDA kernels on simulated GPUs, and packaging/gpu-bundle on real ones.
class KernelsTest : public QObject {
  Q_OBJECT

 private Q_SLOTS:
  void failedSelfTestLeavesAWarning() {
    const auto passes_with = [](std::int64_t window, std::int64_t num_kv_heads) {
      const auto attend = [&](const Tensor& qkv, std::int64_t, const SampleBounds& samples,
                              const AttentionOptions& options) {
        return cpu_attention(qkv, 2, samples, {window, options.scale}, widest_vector_unit())
            .view({-1, 10 - 2 * num_kv_heads, 8});
      };
      return passes_self_test(
          "It is off.", [&] { self_test_attention(attend, at::zeros({1, 10, 8}, at::kBFloat16), 2, {{{128, 40}}}); });
    };
    QVERIFY(passes_with(0, 2));
    QVERIFY(take_self_test_warnings().empty());
    QVERIFY(!passes_with(100, 2));
    QVERIFY(!passes_with(0, 0));
    const std::vector<std::string> warnings = take_self_test_warnings();
    QVERIFY(warnings.at(0).starts_with("It is off. attention differs"));
    QVERIFY(warnings.at(1).starts_with("It is off. shape"));
    QVERIFY(take_self_test_warnings().empty());
    const auto fills_the_gpu = [] { C10_THROW_ERROR(OutOfMemoryError, "Full."); };
    QVERIFY_THROWS_EXCEPTION(c10::OutOfMemoryError, passes_self_test("", fills_the_gpu));
  }

  void gpuKernelsCompileForOldAndNewGpus() {
    for (const auto& [dtype, capability] : {std::pair{at::kHalf, 75}, {at::kBFloat16, 90}, {at::kFloat, 120}}) {
      const std::string code = compile_for_gpu(gpu_source(), gpu_definitions(dtype), capability);
      QVERIFY(code.starts_with("\177ELF"));
      QVERIFY(code.find("softmax_loss") != std::string::npos);
    }
    QVERIFY_THROWS_EXCEPTION(std::runtime_error, compile_for_gpu("no CUDA at all", {}, 90));

    // NVRTC must come from LibTorch's folder, not from an installed CUDA toolkit.
    std::set<std::filesystem::path> folders;
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);) {
      if (line.find("/libnvrtc") == std::string::npos && line.find("/libcudart") == std::string::npos) continue;
      folders.insert(std::filesystem::path(line.substr(line.find('/'))).parent_path());
    }
    QCOMPARE(folders.size(), 1U);
  }

  void cpuKernelsMatchTheReference() {
    for (const VectorUnit unit : {VectorUnit::kBaseline, VectorUnit::kAvx2, VectorUnit::kAvx512}) {
      if (unit > widest_vector_unit()) continue;
      for (const at::ScalarType dtype : {at::kFloat, at::kBFloat16, at::kHalf}) {
        QCOMPARE(self_test_error(*make_cpu_kernels(unit), dtype), QString());
      }
    }
  }

  void theExponentialIsAccurateAndKeepsNan() {
    for (int i = -60'000; i <= 60'000; ++i) {
      const float x = static_cast<float>(i) / 1000;
      QVERIFY(std::abs(element::exponential(x) / std::exp(static_cast<double>(x)) - 1) < 0x1p-22);
    }
    QCOMPARE(element::exponential(-std::numeric_limits<float>::infinity()), 0);
    QVERIFY(std::isnan(element::exponential(std::numeric_limits<float>::quiet_NaN())));
  }

  void theTangentIsAccurateAndKeepsNan() {
    for (int i = -40'000; i <= 40'000; ++i) {
      const float x = (static_cast<float>(i) + 0.5F) / 1000;
      QVERIFY(std::abs(element::hyperbolic_tangent(x) / std::tanh(static_cast<double>(x)) - 1) < 0x1p-21);
    }
    QCOMPARE(element::hyperbolic_tangent(std::numeric_limits<float>::infinity()), 1);
    QCOMPARE(element::hyperbolic_tangent(-std::numeric_limits<float>::infinity()), -1);
    QVERIFY(std::isnan(element::hyperbolic_tangent(std::numeric_limits<float>::quiet_NaN())));
  }

  /// In bf16, 1 + 0.003 is 1. A weight that small still has to show in the direction of rounding.
  void normAddsOneInFp32() {
    const Tensor x = at::randn({256, 512}, at::detail::createCPUGenerator(1)).to(at::kBFloat16);
    const auto size_with = [&](const Tensor& weight) {
      return kernels_for(x).rms_norm(x, {}, {weight, true}, 0).output.to(at::kDouble).abs().mean().item<double>();
    };
    QVERIFY(std::abs(size_with(at::full({512}, 0.003, at::kBFloat16)) / size_with({}) - 1.003) < 2e-4);
  }

  /// fp16 loss scaling relies on overflows reaching the gradients.
  void overflowsPropagate() {
    const Tensor x = at::zeros({1, 32}, at::kHalf);
    x[0][3] = std::numeric_limits<float>::infinity();
    const Kernels& kernels = kernels_for(x);
    const Tensor ones = at::full_like(x, 1);
    std::vector<Tensor> results = {
        kernels.rms_norm(x, {}, {ones[0]}, 1e-5).output, kernels.rms_norm(x, {}, {{}, true}, 1e-5).output,
        kernels.softmax_loss(x.clone(), at::zeros({1}, at::kLong), 0, 1, x.scalar_type()).gradient};
    for (const Gate function : {Gate::kSilu, Gate::kGeluTanh, Gate::kSigmoid}) {
      results.push_back(kernels.glu(ones, x, function));
      kernels.glu_backward(x, {ones, ones}, function,
                           GluPair::halves_of(results.emplace_back(at::zeros({1, 64}, at::kHalf))));
    }
    for (const Tensor& result : results) {
      QVERIFY(!result.isfinite().all().item<bool>());
    }
  }

  /// With round-to-nearest, a decay of 0.001 would never change a bf16 value.
  void bf16MomentsDecayAsFp32OnesDo() {
    constexpr std::int64_t kElements = 4000;
    const auto moment = [] { return at::full({kElements}, 1, at::kBFloat16); };
    const AdamBuffers buffers{at::zeros({kElements}), at::zeros({kElements}), moment(), moment()};
    for (unsigned step = 0; step < 500; ++step) {
      kernels_for(buffers.master).adam(buffers, {1, 0, 1, 0.001F, 0.001F, 0.999F, 1, 0, 1, element::scramble(step)});
    }
    for (const Tensor& stored : {buffers.exp_avg, buffers.exp_avg_sq}) {
      QVERIFY(std::abs(stored.to(at::kDouble).mean().item<double>() - std::pow(0.999, 500)) < 3e-3);
    }
  }

  void selfTestAllowsRoundingAndNamesTheWrongKernel() {
    for (const at::ScalarType dtype : {at::kFloat, at::kBFloat16, at::kHalf}) {
      QCOMPARE(self_test_error(Kernels(), dtype), QString());
      QVERIFY(self_test_error(RopeSkipsAHead(), dtype).startsWith("rope differs"));
      QVERIFY(self_test_error(ReturnsNan(), dtype).startsWith("glu_backward differs"));
    }
  }
};

TRAINYARD_TEST(KernelsTest)
#include "kernels_test.moc"
