#include <QTest>

#include "base/error.h"
#include "model/parts/decoder_spec.h"
#include "plan/device_choice.h"
#include "plan/fit.h"
#include "plans.h"
#include "recipe/recipe.h"
#include "recipe/settings.h"
#include "support/registry.h"

using namespace trainyard;

namespace {

/// Llama 2 7B on a made-up machine, from a recipe that leaves the planner no choice of layout.
struct Machine {
  Hardware hardware;
  Load sample{512, 256};

  Machine(int gpus, std::int64_t gpu_gigabytes, std::int64_t host_gigabytes)
      : hardware(testing::machine_of(gpus, gpu_gigabytes, host_gigabytes)) {}

  [[nodiscard]] Recipe recipe_with(const std::vector<FitChange>& changes) const {
    Recipe recipe{.train = {.recompute = false}, .parallel = {.zero = 2}};
    for (const FitChange& change : changes) set_setting(recipe, std::string(change.key), change.value, {});
    resolve_for_hardware(recipe, hardware);
    return recipe;
  }

  [[nodiscard]] Plan plan(const Recipe& recipe) const {
    if (recipe.model.quantize != Quantization::kNone && !recipe.model.lora) throw InputError("It needs LoRA.");
    const ModelSpec model = make_model_spec(testing::llama2_7b().decoder(), recipe.model.lora);
    const Workload workload{1, {std::vector(8, sample)}, sample};
    return make_plan(recipe, with_quantization(model, recipe.model.quantize), workload,
                     rank_device_for(recipe, hardware));
  }

  [[nodiscard]] bool fits(const std::vector<FitChange>& changes) const {
    const Plan planned = plan(recipe_with(changes));
    return planned.peak().total() <= planned.device.bytes &&
           planned.all_host_bytes() * std::ssize(hardware.gpus) <= hardware.host_bytes;
  }

  [[nodiscard]] std::optional<Fit> fit(const std::set<std::string>& fixed_keys = {}) const {
    return find_fit(recipe_with({}), hardware, [this](const Recipe& recipe) { return plan(recipe); }, fixed_keys);
  }
};

QString keys_of(const std::optional<Fit>& fit) {
  QStringList keys;
  for (const FitChange& change : fit.value().changes) keys.append(QString::fromUtf8(change.key));
  return keys.join(' ');
}

}  // namespace

class FitTest : public QObject {
  Q_OBJECT

 private slots:
  void theResultFitsAndPreservesTheGradientWhenPossible() {
    const FitChange zero{"parallel.zero", "3"};
    const FitChange recompute{"train.recompute", "true"};
    const FitChange offload{"parallel.placement", "cpu"};
    for (const int gpus : {1, 4}) {
      for (const std::int64_t gpu : {6, 16, 40}) {
        for (const std::int64_t host : {16, 200}) {
          const Machine machine(gpus, gpu, host);
          const std::optional<Fit> fit = machine.fit();
          QVERIFY(fit);
          QVERIFY2(machine.fits(fit->changes), qPrintable(keys_of(fit)));
          QCOMPARE(fit->peak_bytes, machine.plan(machine.recipe_with(fit->changes)).peak().total());
          QCOMPARE(std::ranges::all_of(fit->changes, &FitChange::keeps_gradient),
                   machine.fits({zero, recompute}) || machine.fits({zero, recompute, offload}));
        }
      }
    }
  }

  void changesOnlyWhatIsNecessary() {
    QCOMPARE(keys_of(Machine(4, 80, 500).fit()), "");
    QCOMPARE(keys_of(Machine(8, 24, 500).fit()), "parallel.zero");
    QCOMPARE(keys_of(Machine(1, 24, 12).fit()), "model.lora");
    QVERIFY(keys_of(Machine(1, 8, 8).fit()).endsWith("model.lora model.quantize"));
  }

  void recomputesTheFewestLayersThatLeaveAMargin() {
    Machine machine(8, 80, 500);
    machine.sample = {32768, 4096};
    const std::optional<Fit> fit = machine.fit({"parallel.zero"});
    QCOMPARE(keys_of(fit), "train.recompute_layers");
    const auto fits_with_margin = [&](int layers) {
      const Plan plan = machine.plan(machine.recipe_with({{"train.recompute_layers", std::to_string(layers)}}));
      return plan.peak().total() <= plan.device.target_bytes();
    };
    const int layers = std::stoi(fit->changes.back().value);
    QVERIFY(fits_with_margin(layers) && !fits_with_margin(layers - 1));
  }

  void leavesFixedKeysAlone() { QCOMPARE(keys_of(Machine(8, 24, 500).fit({"parallel.zero"})), "parallel.placement"); }

  void reportsWhenNothingFits() { QVERIFY(!Machine(1, 2, 2).fit()); }
};

TRAINYARD_TEST(FitTest)
#include "fit_test.moc"
