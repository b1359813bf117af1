// The verdicts of preference training, distillation and GRPO.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <QTest>
#include <cmath>

#include "examples.h"
#include "support/registry.h"
#include "support/scratch.h"
#include "verdict/report.h"
#include "verdict/store.h"
#include "verdict/words.h"

namespace trainyard {
namespace {

using testing::pairs;
using testing::preferences;

QString words_of(const Evaluation& evaluation) {
  const Headline lead = headline(summarize(evaluation));
  return fmt::format("{}\n{}\n{}", lead.title, lead.detail, fmt::join(lead.caveats, "\n")).c_str();
}

ScoreSummary score_of(const Evaluation& evaluation, const std::string& name) {
  const Summary summary = summarize(evaluation);
  const ScoreSummary* score = find_score(summary, name);
  return score != nullptr ? *score : ScoreSummary();
}

Evaluation scored_again(Evaluation evaluation) {
  for (RowResult& row : evaluation.rows) row.output.scores = row.baseline->scores = {};
  score_rows(evaluation, {});
  return evaluation;
}

/// The rewards are half the log-ratios.
Evaluation ratings(const std::vector<double>& good, const std::vector<double>& bad) {
  std::vector<std::pair<double, double>> log_ratios;
  log_ratios.reserve(good.size() + bad.size());
  for (const double log_ratio : bad) log_ratios.emplace_back(NAN, log_ratio);
  for (const double log_ratio : good) log_ratios.emplace_back(log_ratio, NAN);
  return preferences(log_ratios);
}

}  // namespace

class ObjectiveVerdictTest : public QObject {
  Q_OBJECT
 private slots:
  void dpoIsJudgedAgainstChance() {
    const QString words = words_of(pairs());
    VERIFY_CONTAINS(words,
                    "Better than the base model\nReward accuracy is 85.0% on 20 pairs, where chance would give "
                    "50.0%: +35.0 points (95% interval +14.0 to +44.8).");
    VERIFY_CONTAINS(words, "Both the chosen and the rejected replies became less likely");
    QCOMPARE(score_of(pairs(), "reward_margin").difference->value, (17 - 1.5) / 20);
    QCOMPARE(score_of(pairs(), "chosen_loss").difference->value, 0.15);
    QCOMPARE(summarize(pairs()).outcomes,
             (std::map<Outcome, std::int64_t>{{Outcome::kRight, 17}, {Outcome::kWrong, 3}}));
  }

  void aModelThatHasNotMovedIsNotWorseThanChance() {
    VERIFY_CONTAINS(words_of(preferences(std::vector(20, std::pair(0.0, 0.0)))), "No clear difference");
  }

  void aCollapsedModelIsNotBetter() {
    const Summary summary = summarize(pairs(30));
    QCOMPARE(summary.scores.front().change, Change::kBetter);
    QCOMPARE(headline(summary).change, Change::kWorse);
    VERIFY_CONTAINS(headline(summary).detail.c_str(), "from 2.0000 to 5.0500 on the chosen replies");
    QVERIFY(to_json(summary)["collapsed"].get<bool>());

    Evaluation forgetful = pairs();
    for (int i = 0; i < 10; ++i) forgetful.forgetting.push_back({"Hello", "Hi", "!!!", 30, 20, 50.0 + i, 10});
    QCOMPARE(headline(summarize(forgetful)).title, "The model has collapsed");

    Evaluation diverged = pairs();
    diverged.rows.front().output.loss = NAN;
    QCOMPARE(headline(summarize(scored_again(diverged))).change, Change::kWorse);
  }

  void anotherCheckpointHasRewardsOfItsOwn() {
    Evaluation evaluation = pairs();
    evaluation.info.baseline_is_base = false;
    QVERIFY(summarize(scored_again(evaluation)).scores.front().is_against_chance);
    for (RowResult& row : evaluation.rows) row.baseline->loss += row.line <= 5 ? -1 : 1;
    const Summary summary = summarize(scored_again(evaluation));
    QVERIFY(!summary.scores.front().is_against_chance);
    QCOMPARE(summary.scores.front().baseline->value, 0.25);
    QCOMPARE(summary.outcomes.at(Outcome::kBroken), 3);

    evaluation.info.losses_compare = false;
    QVERIFY(!summarize(scored_again(evaluation)).scores.front().baseline);
  }

  void withoutAReferenceTheRewardIsTheMeanLogProbability() {
    Evaluation evaluation = pairs();
    for (RowResult& row : evaluation.rows) {
      row.start.reset();
      row.output.rejected_tokens = row.baseline->rejected_tokens = 20;
    }
    evaluation = scored_again(evaluation);
    QCOMPARE(score_of(evaluation, "reward_margin").baseline->value, 0.5 * (-2 + 1));
    // The longer reply is the likelier one per token, but not as a whole.
    QCOMPARE(score_of(evaluation, "reward_accuracy").value.value, 0.0);
    QCOMPARE(score_of(evaluation, "prefers_chosen").value.value, 0.85);
  }

  void raisingEveryRatedReplyIsNoBetterThanChance() {
    const Evaluation raised = ratings(std::vector(90, 1.0), std::vector(10, 1.0));
    VERIFY_CONTAINS(words_of(raised), "is 90.0% on 100 rows, where chance would give 90.0%");
    QCOMPARE(headline(summarize(raised)).change, Change::kWithinNoise);
    QCOMPARE(headline(summarize(ratings(std::vector(90, 1.0), std::vector(30, -1.0)))).change, Change::kBetter);
    VERIFY_CONTAINS(words_of(ratings({1, 2, 3}, {})), "Every reply is rated good");
  }

  void theMarginOfRatedRepliesHasTheIntervalOfTwoSamples() {
    // The rewards are 10 +- 1 on 300 good replies, and 4 +- 2 on 100 bad ones.
    std::vector<double> good(300);
    std::vector<double> bad(100);
    for (std::size_t i = 0; i < good.size(); ++i) good[i] = i % 2 == 0 ? 18 : 22;
    for (std::size_t i = 0; i < bad.size(); ++i) bad[i] = i % 2 == 0 ? 4 : 12;
    const Estimate margin = score_of(ratings(good, bad), "reward_margin").value;
    QCOMPARE(margin.value, 6.0);
    QCOMPARE_LT(std::abs((margin.high - margin.low) / (2 * 1.96 * std::sqrt(1.0 / 300 + 4.0 / 100)) - 1), 0.01);
  }

  void theRewardOfGrpoIsTheWeightedSumOfItsScorers() {
    Evaluation evaluation = testing::comparison("ffffffffwr");
    evaluation.info.scorers = {"exact", "regex:idea"};
    evaluation.info.rewards = {{"exact", 2}, {"regex:idea", -0.5}};
    for (RowResult& row : evaluation.rows) row.output.tokens = row.baseline->tokens = 0;
    evaluation = scored_again(evaluation);
    VERIFY_CONTAINS(words_of(evaluation), "Reward rose from -0.2500 to 1.7500 on 10 rows");
    QCOMPARE(score_of(evaluation, "regex:idea").change, Change::kBetter);
    QCOMPARE(summarize(evaluation).scores.size(), 3U);
  }

  void distillationIsJudgedByTheKlPerToken() {
    Evaluation evaluation = testing::comparison("bbbbbbbbbb");
    evaluation.info.teacher = "org/large";
    for (RowResult& row : evaluation.rows) {
      const bool is_long = row.sample % 2 == 0;
      row.output.tokens = row.baseline->tokens = is_long ? 6 : 2;
      row.output.scores["teacher_kl"] = is_long ? 0.25 : 0.75;
      row.baseline->scores["teacher_kl"] = 1;
    }
    VERIFY_CONTAINS(words_of(evaluation), "Better than the base model\nKL to the teacher fell from 1.0000 to 0.3750");
    VERIFY_CONTAINS(words_of(evaluation), "answers got worse in one score, though. Exact match fell");
  }

  void preferencesAreStoredAndReportedWithBothReplies() {
    const testing::Scratch scratch;
    Evaluation evaluation = pairs();
    const StoredEvaluation stored = store_evaluation(scratch.path(), evaluation);
    const Summary summary = open_evaluation(stored.path).summary;
    QCOMPARE(to_json(summary).dump(), to_json(stored.summary).dump());
    const std::string text = text_report(summary, read_evaluation(stored.path));
    QCOMPARE(text, text_report(stored.summary, evaluation));
    VERIFY_CONTAINS(text.c_str(),
                    "pairs.jsonl:1: Margin -0.5000\n    Prompt     Question 0\n    Chosen     <b>Gladly.\n"
                    "    Rejected   <i>No.\n");
    VERIFY_CONTAINS(text.c_str(), "Answers\n  Question 19\n    Base       Go away.\n    Tuned      Of course.\n");
    const QString html = html_report(summary, evaluation).c_str();
    for (const char* part : {"&lt;i&gt;No.", "by chance", "Of course."}) VERIFY_CONTAINS(html, part);

    evaluation.rows.front().output.loss = NAN;
    const Evaluation diverged = read_evaluation(store_evaluation(scratch.path(), scored_again(evaluation)).path);
    QVERIFY(std::isnan(diverged.rows.front().output.scores.at("reward_margin")));
  }
};

TRAINYARD_TEST(ObjectiveVerdictTest)

}  // namespace trainyard

#include "objectives_test.moc"
