#include <QTest>
#include <algorithm>
#include <numeric>
#include <set>

#include "base/error.h"
#include "base/random.h"
#include "data/step_stream.h"
#include "samples.h"
#include "support/registry.h"

namespace trainyard::testing {
namespace {

using Numbers = std::vector<std::int64_t>;

std::int64_t pick(RandomKey key, std::int64_t low, std::int64_t high) {
  return low + static_cast<std::int64_t>(key.bits() % (high - low + 1));
}

Numbers counting(std::int64_t count) {
  Numbers numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

std::vector<StepSamples> walk(const SampleOrder& order, const Position& start = {}) {
  std::vector<StepSamples> steps;
  for (auto step = order.next(start); step; step = order.next(step->after)) steps.push_back(*step);
  return steps;
}

Numbers samples_of(const std::vector<StepSamples>& steps, std::int64_t epoch) {
  Numbers samples;
  for (const StepSamples& step : steps) {
    if (step.after.epoch == epoch) std::ranges::copy(step.indices, std::back_inserter(samples));
  }
  return samples;
}

/// Rows of 2 to 40 tokens. Sample s has the ids 100 s, 100 s + 1, ..., and a label on the last and on every third.
Dataset uneven_samples(std::int64_t count) {
  std::string rows;
  for (std::int64_t sample = 0; sample < count; ++sample) {
    Json row;
    const std::int64_t length = pick(RandomKey(1).with(sample), 2, 40);
    for (std::int64_t i = 0; i < length; ++i) {
      row["input_ids"].push_back((100 * sample) + i);
      row["labels"].push_back(i % 3 == 0 || i == length - 1 ? (100 * sample) + i : kNoLoss);
    }
    rows += json_line(row) + "\n";
  }
  return load_file("a.jsonl", rows);
}

/// For uneven_samples, whose ids say where they belong.
bool is_consistent(const MicroBatch& batch) {
  for (std::size_t i = 0; i < batch.ids.size(); ++i) {
    if (batch.positions.at(i) != batch.ids[i] % 100) return false;
  }
  for (std::size_t i = 0; i < batch.targets.size(); ++i) {
    const std::int64_t target = batch.targets[i];
    if (batch.ids.at(batch.loss_rows.at(i)) != target - 1) return false;
    if (batch.samples.at(batch.loss_samples.at(i)) != target / 100) return false;
  }
  return std::reduce(batch.lengths.begin(), batch.lengths.end()) == std::ssize(batch.ids);
}

bool is_within(const MicroBatch& batch, const PackingLimits& limits) {
  return (limits.samples == 0 || std::ssize(batch.samples) <= limits.samples) &&
         (limits.tokens == 0 || std::ssize(batch.ids) <= limits.tokens || batch.samples.size() == 1);
}

void check_packing(const Dataset& dataset, const Numbers& indices, const PackingLimits& limits) {
  const PackedStep first = pack_step(dataset, indices, limits, 0);
  Numbers samples;
  Numbers tokens(limits.ranks);
  std::int64_t targets = 0;
  for (int rank = 0; rank < limits.ranks; ++rank) {
    const PackedStep step = pack_step(dataset, indices, limits, rank);
    QCOMPARE(step.micro_batches.size(), first.micro_batches.size());
    for (const MicroBatch& batch : step.micro_batches) {
      QVERIFY(is_consistent(batch) && is_within(batch, limits));
      std::ranges::copy(batch.samples, std::back_inserter(samples));
      tokens[rank] += std::ssize(batch.ids);
      targets += std::ssize(batch.targets);
    }
  }
  QVERIFY(std::ranges::is_permutation(samples, indices));
  QCOMPARE(first.tokens, std::reduce(tokens.begin(), tokens.end()));
  QCOMPARE(first.supervised_tokens, targets);
  QVERIFY(std::ranges::max(tokens) - std::ranges::min(tokens) <= dataset.longest());
}

}  // namespace

class StepsTest : public QObject {
  Q_OBJECT

 private slots:
  void eachEpochUsesEachSampleOnce() {
    for (int seed = 0; seed < 200; ++seed) {
      const RandomKey key(seed);
      const std::int64_t count = pick(key.with("count"), 1, seed % 2 == 0 ? 12 : 600);
      const std::int64_t batch = pick(key.with("batch"), 1, 16);
      const bool drop_last = seed % 3 == 0;
      const SampleOrder order(
          count, {.data = {.drop_last = drop_last}, .train = {.epochs = 2, .batch_size = batch, .seed = seed}});
      const auto steps = walk(order);

      const std::int64_t per_epoch = drop_last ? count / batch : (count + batch - 1) / batch;
      QCOMPARE(std::ssize(steps), 2 * per_epoch);
      for (const StepSamples& step : steps) {
        QCOMPARE(step.ends_epoch, step.after.step % per_epoch == 0);
        QCOMPARE(order.last_step(step.after), 2 * per_epoch);
      }
      const Numbers used = samples_of(steps, 2);
      QCOMPARE(std::ssize(used), drop_last ? count / batch * batch : count);
      QVERIFY(std::ranges::includes(counting(count), std::multiset(used.begin(), used.end())));
    }
  }

  void theOrderDependsOnlyOnSeedAndEpoch() {
    const auto order = [](Recipe recipe, int epoch, std::int64_t batch_size = 32) {
      recipe.train.batch_size = batch_size;
      return samples_of(walk(SampleOrder(50, recipe)), epoch);
    };
    QCOMPARE(order({.train = {.epochs = 9}}, 3, 7), order({}, 3));
    QVERIFY(order({}, 1) != order({}, 2));
    QVERIFY(order({.train = {.seed = 1}}, 1) != order({}, 1));
    QCOMPARE(order({.data = {.shuffle = false}}, 2), counting(50));
  }

  // Runs saved by earlier versions resume on the same samples only while this passes.
  void theOrderIsStableAcrossVersions() {
    QCOMPARE(samples_of(walk(SampleOrder(10, {.train = {.batch_size = 32}})), 1),
             (Numbers{9, 2, 6, 5, 0, 4, 8, 7, 1, 3}));
  }

  void everyOrderIsEquallyLikely() {
    std::map<Numbers, int> seen;
    for (const StepSamples& step : walk(SampleOrder(4, {.train = {.epochs = 4800, .batch_size = 32}})))
      ++seen[step.indices];
    double chi_squared = 0;
    for (const auto& [order, count] : seen) chi_squared += (count - 200) * (count - 200) / 200.0;
    QCOMPARE(seen.size(), 24);
    QVERIFY(chi_squared < 49.7);  // p = 0.001 at 23 degrees of freedom.
  }

  void seeksInAnEpochTooLargeToList() {
    const std::int64_t count = 1'000'000'000'000;
    const auto steps =
        walk(SampleOrder(count, {.train = {.batch_size = 32}}), {.step = 5, .epoch = 3, .samples_used = count - 2});
    QCOMPARE(steps.size(), 1);
    QCOMPARE(steps[0].indices.size(), 2);
  }

  void aResumeMayChangeTheBatchAndTheLength() {
    const auto before = walk(SampleOrder(10, {.train = {.epochs = 2, .batch_size = 4}}));
    const Position position = before[3].after;
    QCOMPARE(position, (Position{.step = 4, .updates = 4, .epoch = 2, .samples_used = 4}));

    const SampleOrder changed(10, {.train = {.epochs = 3, .batch_size = 5}});
    const Numbers epoch = samples_of(before, 2);
    QCOMPARE(samples_of(walk(changed, position), 2), Numbers(epoch.begin() + 4, epoch.end()));
    QCOMPARE(changed.last_step(position), 8);
    QVERIFY(!SampleOrder(10, {.train = {.epochs = 1, .batch_size = 32}}).next(position));
    QCOMPARE(SampleOrder(10, {.train = {.max_steps = 2, .batch_size = 32}}).last_step(position), 4);
    QCOMPARE(walk(SampleOrder(10, {.train = {.max_steps = 5, .batch_size = 1}}), position).size(), 1);
  }

  void aSmallerBatchDoesNotReopenAnEndedEpoch() {
    Recipe recipe{.data = {.drop_last = true}, .train = {.batch_size = 4}};
    const StepSamples last = walk(SampleOrder(10, recipe))[1];
    QVERIFY(last.ends_epoch);
    recipe.train.batch_size = 2;
    QCOMPARE(walk(SampleOrder(10, recipe), last.after)[0].after.epoch, 2);
  }

  void packsTokensEndToEnd() {
    const Dataset dataset =
        load_file("a.json", R"([{"input_ids": [1, 2, 3], "labels": [1, -100, 3]}, {"input_ids": [4, 5]}])");
    const MicroBatch batch = pack_step(dataset, Numbers{1, 0}, {}, 0).micro_batches.at(0);
    QCOMPARE(batch.lengths, (Numbers{2, 3}));
    QCOMPARE(batch.ids, (Numbers{4, 5, 1, 2, 3}));
    QCOMPARE(batch.positions, (Numbers{0, 1, 0, 1, 2}));
    QCOMPARE(batch.loss_rows, (Numbers{0, 3}));
    QCOMPARE(batch.targets, (Numbers{5, 3}));
    QCOMPARE(batch.loss_samples, (Numbers{0, 1}));
  }

  void ranksCoverEachStepExactlyOnce() {
    const Dataset dataset = uneven_samples(40);
    for (int seed = 0; seed < 300 && !QTest::currentTestFailed(); ++seed) {
      const RandomKey key(seed);
      const Recipe recipe{.train = {.batch_size = pick(key.with("batch"), 1, 30), .seed = seed}};
      const Numbers indices = walk(SampleOrder(40, recipe))[0].indices;
      const PackingLimits limits{.ranks = pick(key.with("ranks"), 1, 5),
                                 .samples = pick(key.with("samples"), 0, 4),
                                 .tokens = 25 * pick(key.with("tokens"), 0, 3)};
      check_packing(dataset, indices, limits);
      if (limits.tokens > 0) continue;
      const std::int64_t at_once = limits.samples > 0 ? limits.ranks * limits.samples : std::ssize(indices);
      QCOMPARE(std::ssize(pack_step(dataset, indices, limits, 0).micro_batches),
               (std::ssize(indices) + at_once - 1) / at_once);
    }
  }

  void theStreamYieldsTheSamplersSteps() {
    const Dataset dataset = uneven_samples(10);
    const SampleOrder order(10, {.train = {.batch_size = 3}});
    const Position start = walk(order)[4].after;
    const StepStream abandoned(dataset, order, {}, {}, 0);
    StepStream stream(dataset, order, start, {.ranks = 2}, 1);
    for (const StepSamples& expected : walk(order, start)) {
      const Step step = stream.next().value_or(Step{});
      QCOMPARE(step.samples.after, expected.after);
      QCOMPARE(step.packed.micro_batches.at(0).ids,
               pack_step(dataset, expected.indices, {.ranks = 2}, 1).micro_batches[0].ids);
    }
    QVERIFY(!stream.next());
    QVERIFY(!stream.next());
  }

  void theStreamRethrowsAWorkersException() {
    const SampleOrder too_long(3, {.data = {.shuffle = false}, .train = {.batch_size = 2}});
    StepStream stream(uneven_samples(2), too_long, {}, {}, 0);
    QVERIFY(stream.next());
    QVERIFY_THROWS_EXCEPTION(TypedError, stream.next());
  }
};

TRAINYARD_TEST(StepsTest)

}  // namespace trainyard::testing

#include "steps_test.moc"
