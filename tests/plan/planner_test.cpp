#include <QTest>

#include "model/parts/decoder_spec.h"
#include "plan/device_choice.h"
#include "plan/fit.h"
#include "plans.h"
#include "recipe/recipe.h"
#include "schedule/loss_scale.h"
#include "support/registry.h"
#include "support/scratch.h"

using namespace trainyard;
using testing::llama2_7b_plan;

namespace {

/// Returns the out-of-memory message for fine-tuning Llama 2 7B on such a machine.
QString shortage_on(int gpus, std::int64_t gpu_gigabytes, std::int64_t host_gigabytes) {
  const Hardware hardware = testing::machine_of(gpus, gpu_gigabytes, host_gigabytes);
  Recipe recipe{.train = {.recompute = false}, .parallel = {.zero = 2}};
  resolve_for_hardware(recipe, hardware);
  const Planner planner = [&](const Recipe& changed) {
    return make_plan(changed, make_model_spec(testing::llama2_7b().decoder(), changed.model.lora),
                     testing::small_workload(), rank_device_for(changed, hardware));
  };
  return QString::fromStdString(explain_memory_shortage(recipe, planner(recipe), hardware, planner).value_or(""));
}

/// The scale after each step, where "x" is an overflow.
std::vector<double> scales_over(std::string_view steps, const LossScaleSettings& settings) {
  std::vector<double> scales;
  LossScale scale{settings.initial};
  for (const char step : steps) {
    scale = scale.after_step(step == 'x', settings);
    scales.push_back(scale.cannot_recover() ? 0 : scale.value);
  }
  return scales;
}

}  // namespace

class PlannerTest : public QObject {
  Q_OBJECT

 private slots:
  void statesFollowTheZeroFormulas() {
    // Bytes per parameter on 4 ranks: bf16 weights 2, fp32 gradients 4, master weights and two moments 12.
    const std::map<std::int64_t, double> expected = {{0, 2 + 4 + 12}, {1, 2 + 4 + 3}, {2, 2 + 1 + 3}, {3, 0.5 + 1 + 3}};
    for (const auto& [zero, bytes] : expected) {
      const Plan plan = llama2_7b_plan({.ranks = 4, .zero = zero});
      QCOMPARE(plan.parameters, 6'738'415'616);
      QVERIFY(std::abs(static_cast<double>(plan.peak().states()) / 6'738'415'616 - bytes) < 1e-3);
      QCOMPARE(plan.host_bytes(), 0);
    }
  }

  void offloadMovesTheOptimizerAndUnderZero3Everything() {
    const Plan second = llama2_7b_plan({.ranks = 4, .zero = 2, .placement = Placement::kCpu});
    const Plan third = llama2_7b_plan({.ranks = 4, .zero = 3, .placement = Placement::kCpu});
    QVERIFY(std::abs(static_cast<double>(second.peak().states()) / 6'738'415'616 - 2) < 1e-3);
    QCOMPARE(third.peak().states(), 0);
    QVERIFY(std::abs(static_cast<double>(third.host_bytes()) / 6'738'415'616 - 4.5) < 1e-3);
  }

  void aBudgetThatNoStepFitsIsRefused() {
    ParallelSettings parallel{.ranks = 2, .zero = 3, .placement = Placement::kConst};
    parallel.device_budget = llama2_7b_plan(parallel).min_budget();
    const auto refusal = [&] { return testing::input_error_of([&] { llama2_7b_plan(parallel); }); };
    QCOMPARE(refusal(), "");
    --*parallel.device_budget;
    VERIFY_CONTAINS(refusal(), "[parallel.device_budget]");
  }

  void aMemoryShortageNamesTheCheapestChange() {
    // 121 GB of state: 13.5 GB of weights, and 108 GB that ZeRO 2 shards. One sample's activations take 2.2 GB.
    QCOMPARE(shortage_on(4, 80, 500), "");
    VERIFY_CONTAINS(shortage_on(8, 24, 500), "fit with parallel.zero=3.");
    VERIFY_CONTAINS(shortage_on(1, 24, 500), "fit with parallel.placement=cpu.");
    VERIFY_CONTAINS(shortage_on(1, 8, 500), "fit with parallel.zero=3 parallel.placement=cpu.");
    VERIFY_CONTAINS(shortage_on(1, 24, 32), "fit with model.lora=true.");
    VERIFY_CONTAINS(shortage_on(1, 24, 12), "fit with model.lora=true.");
    VERIFY_CONTAINS(shortage_on(1, 8, 8), "No setting makes it fit");
  }

  void theLossScaleFollowsHysteresisAndWindow() {
    const LossScaleSettings settings{.initial = 16, .window = 3, .hysteresis = 2, .min = 2};
    QCOMPARE(scales_over("x.xx...x", settings), (std::vector<double>{16, 16, 8, 4, 4, 4, 8, 8}));
    QCOMPARE(scales_over("xxxxxxxxxxxx", settings), (std::vector<double>{16, 8, 4, 2, 2, 2, 2, 2, 2, 2, 2, 0}));
    QCOMPARE(scales_over("xxxxxxx....x", {.dynamic = false, .initial = 16, .window = 3}), std::vector<double>(12, 16));
  }
};

TRAINYARD_TEST(PlannerTest)
#include "planner_test.moc"
