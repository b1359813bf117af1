#include <fmt/format.h>

#include <QTest>
#include <numeric>

#include "data/order.h"
#include "modalities/source_texts.h"
#include "modalities/text/shared_rows.h"
#include "modalities/text/text_samples.h"
#include "samples.h"
#include "support/registry.h"

namespace trainyard::testing {
namespace {

using Numbers = std::vector<std::int64_t>;

/// Sample n has the ids [n, n], with n counted over all sources.
Dataset load_sources(const Numbers& sizes, Recipe& recipe) {
  Scratch scratch;
  std::int64_t number = 0;
  for (const std::int64_t size : sizes) {
    std::string rows;
    for (std::int64_t i = 0; i < size; ++i) rows += fmt::format("{{\"input_ids\": [{0}, {0}]}}\n", number++);
    recipe.data.train.push_back(scratch.write(fmt::format("{}/rows.jsonl", recipe.data.train.size()), rows));
  }
  return testing::load_text(recipe);
}

Numbers numbers_in(const Dataset& dataset) {
  MicroBatch batch;
  for (std::int64_t index = 0; index < dataset.size(); ++index) dataset.append_to(batch, index);
  return batch.targets;
}

}  // namespace

class SourcesTest : public QObject {
  Q_OBJECT

 private slots:
  void weightsAreSharesOfEachEpochAndNoSampleIsFavoured() {
    Recipe recipe{.data = {.weights = {1, 3}}, .train = {.epochs = 7, .batch_size = 40}};
    const Dataset dataset = load_sources({35, 5}, recipe);
    QCOMPARE(dataset.sources()[1].name, "1/rows.jsonl");
    const SampleOrder order(dataset, recipe);
    Numbers uses(40);
    for (auto step = order.next({}); step; step = order.next(step->after)) {
      const auto is_of_first = [](std::int64_t index) { return index < 35; };
      QCOMPARE(std::ranges::count_if(step->indices, is_of_first), 10);
      QVERIFY(!std::ranges::is_partitioned(step->indices, is_of_first));
      for (const std::int64_t index : step->indices) ++uses.at(index);
      const auto [least, most] = std::ranges::minmax(std::span(uses).first(35));
      QVERIFY(most - least <= 1);
    }
    Numbers expected(35, 2);
    expected.resize(40, 42);
    QCOMPARE(uses, expected);
  }

  void aChatIsShownTurnByTurn() {
    Scratch scratch;
    const std::filesystem::path file = scratch.write(
        "rows.jsonl",
        R"({"messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Ho", "weight": 0}]}
{"conversations": [{"from": "human", "value": "Hi"}], "id": 7}
)");
    const Recipe recipe{.data = {.train = {file}}};
    const std::vector<std::string> texts = read_row_texts(recipe, {{file.string(), 2}, {file.string(), 1}});
    QCOMPARE(texts.at(0), "conversations:\n  human: Hi\nid: 7");
    QCOMPARE(texts.at(1),
             "messages:\n  user: Hi\n  " + json_line({{"role", "assistant"}, {"content", "Ho"}, {"weight", 0}}));
  }

  void underWeightsNoWindowSpansTwoSources() {
    Recipe joined{.task = Task::kPretrain, .data = {.max_length = 4}};
    Recipe weighted = joined;
    weighted.data.weights = {1, 1};
    QCOMPARE(load_sources({1, 1}, joined).length(0), 4);
    QCOMPARE(load_sources({1, 1}, weighted).length(0), 3);
  }

  void heldAndKeptSamplesAreAllSamplesInOrder() {
    for (std::int64_t count = 0; count < 70; ++count) {
      for (const double fraction : {0.001, 0.07, 0.3, 0.5, 0.77, 0.999}) {
        const HoldOut hold_out(count, fraction);
        Numbers held;
        Numbers kept;
        for (std::int64_t i = 0; i < hold_out.held(); ++i) held.push_back(hold_out.held_sample(i));
        for (std::int64_t i = 0; i < hold_out.kept(); ++i) kept.push_back(hold_out.kept_sample(i));
        Numbers merged;
        std::ranges::merge(held, kept, std::back_inserter(merged));
        Numbers all(count);
        std::iota(all.begin(), all.end(), 0);
        QCOMPARE(merged, all);
      }
    }
    QCOMPARE(HoldOut(100, 0.07).held(), 7);
    QCOMPARE(HoldOut(10, 0.001).held(), 1);
    QCOMPARE(HoldOut(10, 0.999).kept(), 1);
    const HoldOut vast(10'000'000'000'000, 0.4);
    QVERIFY(vast.kept_sample(vast.kept() - 1) >= 9'999'999'999'998);
  }

  void aFractionIsHeldOutOfEachSource() {
    Recipe recipe;
    const Dataset all = load_sources({20, 0, 10}, recipe);
    const Dataset train = all.part(Split::kTrain, 0.2);
    const Dataset validation = all.part(Split::kValidation, 0.2);
    QCOMPARE(validation.sources()[0].size, 4);
    QCOMPARE(validation.sources()[2].size, 2);
    QCOMPARE(train.summary(), "24 samples, 48 tokens, the longest 2");
    Numbers merged;
    std::ranges::merge(numbers_in(train), numbers_in(validation), std::back_inserter(merged));
    QCOMPARE(merged, numbers_in(all));
    QCOMPARE(validation.origin(5).line, numbers_in(validation)[5] - 19);
    QVERIFY(train.fingerprint() != all.fingerprint());
    QVERIFY(train.fingerprint() != all.part(Split::kTrain, 0.3).fingerprint());
    QCOMPARE(find_shared_rows(train, validation).count, 0);
  }

  void rowsSharedWithTrainingAreFoundInAnyFormat() {
    for (const Task task : {Task::kSft, Task::kPretrain}) {
      const Dataset train = load_file("a.csv", "text\none\ntwo\nthree", {.task = task});
      const Dataset validation = load_file("b.json", "[{\"text\": \"new\"},\n{\"text\": \"two\"}]", {.task = task});
      const RowTally shared = find_shared_rows(train, validation);
      QCOMPARE(shared.count, 1);
      QVERIFY(shared.places().ends_with("b.json:2"));
    }
    const Dataset alike = load_file("a.txt", "same\nsame\nsame\nsame");
    QCOMPARE(find_shared_rows(alike.part(Split::kTrain, 0.5), alike.part(Split::kValidation, 0.5)).count, 2);
  }
};

TRAINYARD_TEST(SourcesTest)

}  // namespace trainyard::testing

#include "sources_test.moc"
