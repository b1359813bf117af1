#include <ATen/ops/cat.h>

#include <algorithm>

#include "checkpoint/weight_source.h"
#include "closeness.h"
#include "export/export.h"
#include "infer/generate.h"
#include "loaded_model.h"
#include "support/registry.h"
#include "support/scratch.h"

using namespace trainyard;
using testing::LoadedModel;

class ExecutorTest : public QObject {
  Q_OBJECT

 private Q_SLOTS:
  void initialWeightsDoNotDependOnSharding() {
    const TensorSpec tensor{"w", {400, 500}, {Init::Kind::kNormal, 0.02}};
    const Tensor full = fresh_weights(tensor, 1, {0, 200'000});
    QVERIFY(full.equal(at::cat({fresh_weights(tensor, 1, {0, 777}), fresh_weights(tensor, 1, {777, 200'000})})));
    QVERIFY(!full.equal(fresh_weights(tensor, 2, {0, 200'000})));
    QVERIFY(std::abs(full.mean().item<double>()) < 2e-4);
    QVERIFY(std::abs(full.std().item<double>() - 0.02) < 2e-4);
  }

  void poolEnforcesItsBudgetAndFreesStorage() {
    Pool pool(Tier::kDevice, at::kCPU);
    pool.set_budget(1000);
    Tensor first = pool.allocate(200, at::kFloat);
    const Tensor view = first.narrow(0, 0, 1);
    QVERIFY_THROWS_EXCEPTION(std::logic_error, std::ignore = pool.allocate(101, at::kHalf));
    pool.deallocate(first);
    QCOMPARE(view.storage().nbytes(), 0U);
    QCOMPARE(pool.allocate(500, at::kHalf).nbytes(), 1000U);
    QCOMPARE(pool.peak_bytes(), 1000);
  }

  void aShardedExportLoadsAsTheSameModel() {
    const testing::Scratch scratch;
    const fs::path folder = scratch.path() / "export";
    LoadedModel preset("preset:tiny-llama");
    export_model(preset.model, {.target = folder, .shard_bytes = 100'000}, {});
    QVERIFY(fs::exists(folder / "model.safetensors.index.json"));

    LoadedModel exported(folder);
    const std::vector<Token> prompt = {5, 80, 200};
    QVERIFY(prompt_logits(exported.executor, prompt).equal(prompt_logits(preset.executor, prompt)));
  }

  void exportNeverOverwritesAndLeavesNoPartialFiles() {
    testing::Scratch scratch;
    const SavedModel model = SavedModel::of_source("preset:tiny-gpt2", {});
    const fs::path existing = scratch.write("taken/notes.txt", "mine").parent_path();
    VERIFY_CONTAINS(testing::input_error_of([&] { export_model(model, {.target = existing}, {}); }), "exists already");

    const auto fail_midway = [](const Progress& /*progress*/) { throw std::runtime_error("stopped"); };
    QVERIFY_THROWS_EXCEPTION(std::runtime_error, export_model(model, {.target = scratch.path() / "new"}, fail_midway));
    QCOMPARE(std::distance(fs::recursive_directory_iterator(scratch.path()), {}), 2);
  }
};

TRAINYARD_TEST(ExecutorTest)
#include "executor_test.moc"
