#include <QTest>

#include "diagnostics/verify.h"
#include "support/registry.h"
#include "support/scratch.h"

namespace trainyard {
namespace {

using Misfit = std::optional<std::string>;

Recipe layout_on_gpus() {
  return {.train = {.micro_batch_size = 1, .precision = Precision::kBf16, .recompute = true},
          .parallel = {.device = DeviceType::kCuda,
                       .devices = {2, 3},
                       .ranks = 2,
                       .zero = 1,
                       .placement = Placement::kCpu,
                       .pipeline = 2}};
}

}  // namespace

class VerifyTest : public QObject {
  Q_OBJECT
 private slots:
  void referenceKeepsOnlyTheDeviceAndPrecision() {
    std::vector<std::string> notices;
    const Recipe reference = reference_recipe(layout_on_gpus(), [](const Recipe&) { return Misfit(); }, notices);
    QVERIFY(reference.parallel.ranks == 1 && reference.parallel.zero == 0 && reference.parallel.stages() == 1);
    QVERIFY(reference.parallel.placement == Placement::kDevice && !reference.train.micro_batch_size);
    QCOMPARE(reference.train.recompute, false);
    QVERIFY(reference.parallel.device == DeviceType::kCuda && reference.train.precision == Precision::kBf16);
    QCOMPARE(reference.parallel.devices, std::vector<std::int64_t>{2});
    QVERIFY(notices.empty());
  }

  void referenceThatDoesNotFitFallsBackWithANotice() {
    std::vector<std::string> notices;
    const auto unless_recomputed = [](const Recipe& one) { return *one.train.recompute ? Misfit() : "No."; };
    QVERIFY(reference_recipe(layout_on_gpus(), unless_recomputed, notices).parallel.device == DeviceType::kCuda);
    QCOMPARE(notices.size(), 1U);
    VERIFY_CONTAINS(notices.back().c_str(), "recomputes");

    const auto on_gpus = [](const Recipe& one) { return one.parallel.device == DeviceType::kCpu ? Misfit() : "No."; };
    QCOMPARE(reference_recipe(layout_on_gpus(), on_gpus, notices).train.recompute, false);
    QCOMPARE(notices.size(), 2U);
    VERIFY_CONTAINS(notices.back().c_str(), "on the CPU");

    const auto always = [](const Recipe&) { return Misfit("No."); };
    VERIFY_CONTAINS(testing::input_error_of([&] { reference_recipe(layout_on_gpus(), always, notices); }), "not fit");
  }

  void allZeroGradientsDoNotCountAsAgreement() {
    VerifyResult comparison{.compared_steps = 1, .tensors = {{.name = "a"}}};
    comparison.tensors[0].update(1, 0, 0);
    QVERIFY(!comparison.agrees_within(1e-5));
    comparison.tensors[0].update(2, 0, 4);
    QVERIFY(comparison.agrees_within(1e-5));
    // A gradient where there should be none.
    comparison.tensors[0].update(3, 1e-20, 0);
    QVERIFY(!comparison.agrees_within(1e30));
  }
};

TRAINYARD_TEST(VerifyTest)

}  // namespace trainyard

#include "verify_test.moc"
