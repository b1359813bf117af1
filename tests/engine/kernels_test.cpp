#include <ATen/ops/full_like.h>

#include <QTest>
#include <limits>
#include <stdexcept>

#include "device/card_code.h"
#include "ops/kernels/card.h"
#include "ops/kernels/trial.h"
#include "support/registry.h"

using namespace trainyard;

namespace {

struct TurnsOneHeadTooFew : Kernels {
  [[nodiscard]] Tensor turn(const Tensor& x, std::int64_t turned_heads, const Rotation& rotation,
                            int direction) const override {
    return Kernels::turn(x, turned_heads - 1, rotation, direction);
  }
};

struct GivesNoNumbers : Kernels {
  [[nodiscard]] Tensor swiglu_backward(const Tensor& /*dy*/, const Tensor& x) const override {
    return at::full_like(x, std::numeric_limits<float>::quiet_NaN());
  }
};

QString verdict(const Kernels& kernels, at::ScalarType type) {
  try {
    try_kernels(kernels, type);
    return {};
  } catch (const std::runtime_error& error) {
    return error.what();
  }
}

}  // namespace

// Running the CUDA kernels takes a card: see packaging/gpu-bundle.
class KernelsTest : public QObject {
  Q_OBJECT

 private Q_SLOTS:
  void cardKernelsCompileForOldAndNewCards() {
    for (const auto& [type, capability] : {std::pair{at::kHalf, 75}, {at::kBFloat16, 90}, {at::kFloat, 120}}) {
      const std::string code = compile_for_card(card_source(), card_definitions(type), capability);
      QVERIFY(code.starts_with("\177ELF"));
      QVERIFY(code.find("softmax_loss") != std::string::npos);
    }
    QVERIFY_THROWS_EXCEPTION(std::runtime_error, compile_for_card("no CUDA at all", {}, 90));
  }

  void trialAllowsRoundingAndNamesWhatIsWrong() {
    for (const at::ScalarType type : {at::kFloat, at::kBFloat16, at::kHalf}) {
      QCOMPARE(verdict(Kernels(), type), QString());
      QVERIFY(verdict(TurnsOneHeadTooFew(), type).startsWith("turn differs"));
      QVERIFY(verdict(GivesNoNumbers(), type).startsWith("swiglu_backward differs"));
    }
  }
};

TRAINYARD_TEST(KernelsTest)
#include "kernels_test.moc"
