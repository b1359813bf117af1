#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Parallel.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/full.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/randn.h>

#include <fstream>
#include <random>

#include "closeness.h"
#include "kernels/cpu_gemm.h"
#include "support/registry.h"

using namespace trainyard;

namespace {

/// A random gemm(). Every matrix is a view into NaN, so that reading or writing beyond it shows.
class RandomGemm {
 public:
  RandomGemm(int seed, at::ScalarType dtype) : random_(seed), generator_(at::detail::createCPUGenerator(seed)) {
    const std::int64_t rows = pick({1, 2, 3, 4, 5, 16, 37, 96, 113});
    const std::int64_t columns = pick({1, 7, 16, 64, 70, 200, 650});
    const std::int64_t depth = pick({1, 8, 16, 17, 32, 95, 576, 1203});
    a = matrix(rows, depth, dtype);
    b = matrix(depth, columns, dtype);
    before = matrix(rows, columns, pick({0, 1}) == 0 ? at::kFloat : dtype);
    for (std::int64_t count = pick({0, 0, 1, 3}); count > 0; --count) {
      const std::int64_t first = std::min(pick({0, 3, 64}), columns - 1);
      const std::int64_t rank = pick({2, 16, 300});
      extras.push_back(
          {matrix(rows, rank, dtype), matrix(rank, std::min(pick({5, 64, 999}), columns - first), dtype), first});
    }
    options = {.scale = pick({0, 1}) == 0 ? 1 : -0.75, .accumulate = pick({0, 1}) == 0, .extras = extras};
  }

  [[nodiscard]] Tensor expected() const {
    const Tensor sum = a.to(at::kDouble).mm(b.to(at::kDouble));
    for (const Product& extra : extras) {
      sum.narrow(1, extra.first_column, extra.b.size(1)).addmm_(extra.a.to(at::kDouble), extra.b.to(at::kDouble));
    }
    return options.accumulate ? options.scale * sum + before : options.scale * sum;
  }

  /// The scale of the sum's terms, against which fp32's rounding errors are small even if the terms cancel.
  [[nodiscard]] double magnitude() const { return std::sqrt(a.size(1)) + expected().abs().max().item<double>(); }

  Tensor a;
  Tensor b;
  Tensor before;
  std::vector<Product> extras;
  GemmOptions options;

 private:
  std::int64_t pick(std::initializer_list<std::int64_t> choices) { return choices.begin()[random_() % choices.size()]; }

  Tensor matrix(std::int64_t rows, std::int64_t columns, at::ScalarType dtype) {
    const bool is_transposed = pick({0, 1}) == 0;
    if (is_transposed) std::swap(rows, columns);
    const std::int64_t margin = pick({0, 1, 2});
    const Tensor inner =
        at::full({rows + 2, columns + 2 * margin}, NAN, dtype).narrow(0, 1, rows).narrow(1, margin, columns);
    inner.copy_(at::randn({rows, columns}, generator_));
    return is_transposed ? inner.t() : inner;
  }

  std::mt19937 random_;
  at::Generator generator_;
};

/// Half a unit in the last place, relative to the value.
double rounding_error(at::ScalarType dtype) { return dtype == at::kFloat ? 0 : dtype == at::kHalf ? 0x1p-11 : 0x1p-8; }

std::int64_t resident_pages() {
  std::int64_t size = 0;
  std::int64_t resident = 0;
  std::ifstream("/proc/self/statm") >> size >> resident;
  return resident;
}

}  // namespace

class GemmTest : public QObject {
  Q_OBJECT

 private Q_SLOTS:
  void matchesFp64InEveryShapeLayoutAndDtype() {
    constexpr std::array kDtypes = {at::kFloat, at::kBFloat16, at::kHalf};
    for (int seed = 0; seed < 900; ++seed) {
      const RandomGemm gemm(seed, kDtypes.at(seed % 3));
      const Tensor expected = gemm.expected();
      const Tensor bound = expected.abs() * rounding_error(gemm.before.scalar_type()) + 2e-6 * gemm.magnitude();
      const Tensor& out = gemm.before;
      // The widest unit has the most code of its own.
      const auto unit = std::min(static_cast<VectorUnit>(seed / 3 % 4), widest_vector_unit());
      cpu_gemm(out, gemm.a, gemm.b, gemm.options, unit);
      QVERIFY2(out.sub(expected).abs().le(bound).all().item<bool>(), qPrintable(QString("seed %1").arg(seed)));
      const Tensor all = out.as_strided({static_cast<std::int64_t>(out.storage().nbytes() / out.itemsize())}, {1}, 0);
      QCOMPARE(all.isnan().sum().item<std::int64_t>(), all.numel() - out.numel());
    }
  }

  void resultsDoNotDependOnTheThreads() {
    const int threads = at::get_num_threads();
    for (const at::ScalarType dtype : {at::kFloat, at::kBFloat16}) {
      const Tensor a = at::randn({1100, 700}).to(dtype);
      const Tensor b = at::randn({700, 600}).to(dtype);
      at::set_num_threads(1);
      const Tensor alone = matmul_fp32(a, b);
      at::set_num_threads(5);
      const Tensor shared = matmul_fp32(a, b);
      at::set_num_threads(threads);
      QVERIFY(shared.equal(alone));
      VERIFY_CLOSE(alone, a.to(at::kDouble).mm(b.to(at::kDouble)), 2e-6);
    }
  }

  /// 256 + 1 + 1 is 258 in bf16, but 256 if each addition is rounded.
  void extrasJoinTheSumBeforeItIsRounded() {
    for (const std::int64_t rows : {1, 40}) {
      const Product one{at::ones({rows, 1}, at::kBFloat16), at::ones({3, 1}, at::kBFloat16).t()};
      const std::array extras = {one, one};
      const Tensor out = at::ones({rows, 3}, at::kBFloat16);
      gemm(out, at::ones({rows, 256}, at::kBFloat16), at::ones({3, 256}, at::kBFloat16).t(), {.extras = extras});
      QVERIFY(out.eq(258).all().item<bool>());
    }
  }

  /// oneDNN keeps a kernel for every shape, and packed batches have a new number of tokens at every step.
  void newShapesDoNotGrowMemory() {
    const Tensor x = at::ones({1500, 64}, at::kBFloat16);
    const Tensor gradient = at::ones({64, 64});
    const auto train_on = [&](std::int64_t first, std::int64_t step) {
      for (std::int64_t tokens = first; tokens <= x.size(0); tokens += step) {
        const Tensor part = x.narrow(0, 0, tokens);
        gemm(gradient, matmul_rounded(part, x.narrow(0, 0, 64).t()).t(), part, {.accumulate = true});
      }
    };
    train_on(1, 7);
    const std::int64_t before = resident_pages();
    train_on(1, 1);
    QVERIFY(resident_pages() - before < 1000);
  }

  void mismatchedOperandsAreRefused() {
    const Tensor square = at::ones({8, 8});
    QVERIFY_THROWS_EXCEPTION(c10::Error, matmul_rounded(square, at::ones({7, 8})));
    QVERIFY_THROWS_EXCEPTION(c10::Error, matmul_rounded(square, square.to(at::kHalf)));
    const Product beyond{square, square, 1};
    QVERIFY_THROWS_EXCEPTION(c10::Error, gemm(at::ones({8, 8}), square, square, {.extras = {&beyond, 1}}));
  }
};

TRAINYARD_TEST(GemmTest)
#include "gemm_test.moc"
