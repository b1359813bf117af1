#include <QTest>

#include "model/families/families.h"
#include "model/parts/decoder_spec.h"
#include "plan/device_choice.h"
#include "plans.h"
#include "recipe/recipe.h"
#include "support/registry.h"

using namespace trainyard;
using testing::machine_of;

namespace {

/// Plans a step of 64 samples.
Plan plan_of(const char* preset, const Hardware& hardware, Recipe recipe = {}, std::int64_t length = 2048) {
  const Load sample{length, length};
  resolve_for_hardware(recipe, hardware);
  const ModelSpec model =
      make_model_spec(read_decoder(ModelConfig("config.json", preset_config(preset))), recipe.model.lora);
  return make_plan(recipe, model, {1, {std::vector(64, sample)}, sample}, rank_device_for(recipe, hardware));
}

}  // namespace

class LayoutSearchTest : public QObject {
  Q_OBJECT

 private slots:
  void aSlowLinkGetsOneReductionAStepWhereThatFits() {
    const Recipe slow{.parallel = {.link_speed = 2}};
    QCOMPARE(plan_of("qwen2.5-1.5b", machine_of(2, 48), slow).zero, 1);
    QCOMPARE(plan_of("qwen2.5-1.5b", machine_of(2, 48), {.parallel = {.link_speed = 300}}).zero, 2);
    QCOMPARE(plan_of("llama2-7b", machine_of(8, 24), slow).zero, 3);
  }

  void noManualLayoutThatFitsIsClearlyFaster() {
    for (const double link : {3.0, 300.0}) {
      const Hardware hardware = machine_of(4, 24);
      const Plan chosen = plan_of("qwen2.5-1.5b", hardware, {.parallel = {.link_speed = link}});
      QVERIFY(chosen.peak().total() <= chosen.device.target_bytes());
      for (int variant = 0; variant < 4 * 2 * 5; ++variant) {
        const Recipe given{.train = {.micro_batch_size = 1 << (variant / 8), .recompute = variant / 4 % 2 == 1},
                           .parallel = {.zero = variant % 4, .link_speed = link}};
        const Plan other = plan_of("qwen2.5-1.5b", hardware, given);
        QVERIFY(other.peak().total() > other.device.target_bytes() || chosen.step.seconds < 1.05 * other.step.seconds);
      }
    }
  }

  void layersAreRecomputedOnlyAsFarAsMemoryDemands() {
    const auto layers = [](std::int64_t gigabytes, const Recipe& recipe = {}) {
      return plan_of("qwen2.5-1.5b", machine_of(1, gigabytes), recipe, 16384).recomputed_layers();
    };
    QCOMPARE(layers(80), 0);
    QVERIFY(layers(48) > 0 && layers(40) > layers(48) && layers(40) < 28);
    QCOMPARE(layers(40, {.train = {.recompute = false}}), 0);
    QCOMPARE(layers(40, {.train = {.recompute_layers = 3}}), 3);
    QCOMPARE(layers(80, {.train = {.recompute = true}}), 28);
    QCOMPARE(plan_of("qwen2.5-1.5b", machine_of(0, 0, 40), {}, 16384).recomputed_layers(), 0);
  }

  void theChoiceLeavesRoomForAGivenBudgetAndFitsTheHost() {
    Recipe recipe{.parallel = {.placement = Placement::kConst, .device_budget = 15 * testing::kGigabyte}};
    recipe.model.lora.emplace();
    const Plan budgeted = plan_of("llama2-7b", machine_of(1, 24), recipe);
    QVERIFY(budgeted.peak().total() <= budgeted.device.bytes);

    recipe.parallel = {.placement = Placement::kCpu};
    const Plan offloaded = plan_of("llama2-13b", machine_of(1, 33, 20), recipe);
    QVERIFY(offloaded.peak().total() <= offloaded.device.bytes && offloaded.host_bytes() < 20 * testing::kGigabyte);
  }

  void linkBytesFollowTheZeroFormulas() {
    // Bytes per parameter: 4 for fp32 gradients and 2 for bf16 weights. Each of 4 ranks sends three quarters of them.
    const auto bytes = [](std::int64_t zero, ReduceType type = ReduceType::kFp32) {
      const Recipe recipe{.train = {.micro_batch_size = 2, .recompute = false},
                          .parallel = {.zero = zero, .reduce_dtype = type}};
      const Plan plan = plan_of("llama2-7b", machine_of(4, 200), recipe, 128);
      return static_cast<double>(plan.step.link_bytes) / 0.75 / static_cast<double>(plan.parameters);
    };
    QVERIFY(std::abs(bytes(0) - 2 * 4) < 0.01);
    QVERIFY(std::abs(bytes(1) - (4 + 2)) < 0.01);
    QVERIFY(std::abs(bytes(2) - (8 * 4 + 2)) < 0.01);
    QVERIFY(std::abs(bytes(2, ReduceType::kBf16) - (8 * 2 + 2)) < 0.01);
    // The blocks at either end stay gathered from one pass to the next.
    QVERIFY(bytes(3) < 8 * (4 + 2 + 2) && bytes(3) > 0.95 * 8 * (4 + 2 + 2));
  }
};

TRAINYARD_TEST(LayoutSearchTest)
#include "layout_search_test.moc"
