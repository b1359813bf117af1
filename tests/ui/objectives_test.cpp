#include <fmt/format.h>

#include <QAbstractItemView>
#include <QComboBox>
#include <QDialog>
#include <QRegularExpression>
#include <QTableView>
#include <QTest>

#include "base/files.h"
#include "driver.h"
#include "loss_mask.h"
#include "made_runs.h"
#include "recipe/settings.h"
#include "recipe/yaml/recipe_yaml.h"
#include "run/run_folder.h"
#include "support/registry.h"
#include "support/scratch.h"
#include "ui/charts/chart.h"
#include "ui/editor/data_recipe.h"
#include "ui/editor/recipe_editor.h"
#include "ui/support/background.h"
#include "ui/widgets/tile.h"

namespace trainyard {
namespace {

/// Repeats `row` with each number from 10 in place of @.
std::string rowsOf(const QString& header, const QString& row, int count = 20) {
  QString text = header.isEmpty() ? "" : header + "\n";
  for (int i = 10; i < 10 + count; ++i) text += QString(row).replace('@', QString::number(i)) + "\n";
  return text.toStdString();
}

std::vector<Json> linesOf(const fs::path& file) {
  std::vector<Json> lines;
  for (const QString& line : QString::fromStdString(read_file(file)).split('\n', Qt::SkipEmptyParts)) {
    lines.push_back(Json::parse(line.toStdString()));
  }
  return lines;
}

}  // namespace

class ObjectivesTest : public QObject {
  Q_OBJECT
 private slots:
  void initTestCase() {
    wasOffline_ = qgetenv("HF_HUB_OFFLINE");
    qputenv("HF_HUB_OFFLINE", "1");
  }

  void cleanupTestCase() {
    wasOffline_.isNull() ? qunsetenv("HF_HUB_OFFLINE") : qputenv("HF_HUB_OFFLINE", wasOffline_);
  }

  void init() { scratch_.emplace(); }

  void cleanup() {
    ui_.reset();
    testing::forgetEverything();
  }

  void theRowsChooseTheTask_data() {
    QTest::addColumn<QString>("header");
    QTest::addColumn<QString>("row");
    QTest::addColumn<QString>("expected");
    const auto add = [](const char* header, const char* row, const char* expected) {
      QTest::newRow(header) << header << row << expected;
    };
    add("prompt,chosen,rejected", "Say @,It is @,No idea", "dpo");
    add("prompt,completion,label", "Say @,It is @,true", "kto");
    add("prompt", "What is @ squared?", "grpo");
    add("ticket,good_reply,good_score,bad_reply", "Where is parcel @?,It is in van @,0.@,Go away now",
        "dpo chosen=good_reply prompt=ticket rejected=bad_reply");
    add("ticket,reply,helpful", "Where is parcel @?,It is in van @,yes",
        "kto label=helpful prompt=ticket response=reply");
    add("question,team", "Where is parcel @?,sales", "sft prompt=question response=team");
    add("review,label", "Film @ was good,1", "sft prompt=review response=label");
  }

  void theRowsChooseTheTask() {
    QFETCH(QString, header);
    QFETCH(QString, row);
    const QString file = fromPath(scratch_->write("rows.csv", rowsOf(header, row)));
    const Recipe made = read_draft(recipeForData(file).yaml.toStdString(), {}).recipe;
    std::string guess = get_setting(made, "task");
    for (const auto& [role, column] : made.data.columns) guess.append(" ").append(role).append("=").append(column);
    QTEST(QString::fromStdString(guess), "expected");
  }

  void aPairShowsBothRepliesAndItsColumnsCanBePicked() {
    openData(rowsOf("prompt,chosen,rejected,rude", "Say <b>@</b>,It is @,No idea,Go away"));
    QCOMPARE(tasks(), "DPO ORPO SimPO KTO");
    QVERIFY(ui_->waitForText("maskTokens", "Rejected  No idea<|im_end|>"));
    QCOMPARE(ui_->text("maskTokens").count("Say <b>10</b>"), 1);
    QCOMPARE(testing::textOnGreen(ui_->find<QPlainTextEdit>("maskTokens")), "It is 10<|im_end|>↵");
    // A token for each byte, the end of the turn and its line break.
    QCOMPARE(ui_->text("maskLegend"), "The loss compares the 10 tokens in green with the 9 in red.");
    ui_->screenshot("setup-pairs");

    QVERIFY(ui_->click("chooseColumns"));
    QCOMPARE(ui_->text("chosen"), "chosen");
    ui_->type("rejected", "{rejected}, {rude}");
    QVERIFY(ui_->waitForText("maskTokens", "Rejected  No idea, Go away"));
    ui_->screenshot("setup-pair-columns");
    ui_->clickTab("recipeTabs", "Data");
    QVERIFY(ui_->waitForText("sampleTokens", "Rejected  No idea, Go away"));
    ui_->screenshot("data-pairs");
  }

  void aRatedReplyShowsItsRating() {
    openData(rowsOf("prompt,completion,label", "Say @,It is @,true\nAsk @,No idea,false", 5));
    QCOMPARE(tasks(), "KTO");
    QVERIFY(ui_->waitForText("maskLegend", "Rated good"));
    ui_->clickRow("dataRows", 1);
    QVERIFY(ui_->waitForText("maskLegend", "Rated bad"));
    QCOMPARE(testing::textOnGreen(ui_->find<QPlainTextEdit>("maskTokens")), "");
    ui_->screenshot("setup-rated");
  }

  void rewardsAndTheTeacherArePickedFromLists() {
    openData(rowsOf("question,answer", "What is @ + 0?,@"));
    QCOMPARE(tasks(), "Fine-tuning Distillation GRPO");
    QVERIFY(ui_->choose("setupTask", "GRPO"));
    QCOMPARE(recipe().objective.rewards.size(), 1U);
    QVERIFY(ui_->waitForText("maskTokens", "Reference  10"));
    QVERIFY(ui_->choose("rewardKind1", "Contains"));
    QVERIFY(ui_->click("addReward") && ui_->chooseFromMenu("reward regex:"));
    const QString pattern = R"(^"a, b": [\d#]+$)";
    ui_->type("rewardArgument2", pattern);
    ui_->type("rewardWeight2", "0,5");
    QVERIFY(!ui_->disabledReason("start").isEmpty());
    ui_->type("rewardWeight2", "-0.5");
    QCOMPARE(ui_->disabledReason("start"), "");
    QVERIFY(recipe().objective.rewards == std::vector<std::string>({"contains", "regex:" + pattern.toStdString()}));
    QVERIFY(recipe().objective.reward_weights == std::vector({1.0, -0.5}));
    ui_->screenshot("setup-grpo");

    ui_->clickTab("recipeTabs", "Settings");
    WAIT_COMPARE(ui_->text("rewardArgument2"), pattern);
    ui_->screenshot("form-grpo");
    QVERIFY(ui_->click("removeReward"));
    QVERIFY(recipe().objective.rewards == std::vector({"regex:" + pattern.toStdString()}));
    QVERIFY(recipe().objective.reward_weights == std::vector({-0.5}));
    QVERIFY(ui_->click("undo"));
    WAIT_COMPARE(ui_->text("rewardWeight2"), "-0.5");

    ui_->clickTab("recipeTabs", "Setup");
    QVERIFY(ui_->choose("setupTask", "Distillation"));
    QVERIFY(recipe().objective.rewards.empty());
    QVERIFY(ui_->click("listTeachers"));
    auto* list = ui_->dialog()->findChild<QAbstractItemView*>("models");
    WAIT_VERIFY(list->model()->rowCount() > 1);
    const QModelIndex entry = list->model()->index(1, 0);
    QTest::mouseClick(list->viewport(), Qt::LeftButton, {}, list->visualRect(entry).center());
    ui_->screenshot("teacher-list");
    QCOMPARE(QString::fromStdString(recipe().objective.teacher), entry.data().toString());
    QCOMPARE(recipe().model.source, "preset:tiny-llama");
  }

  void aPreferenceRunLeadsWithItsAccuracyAndHidesAnotherTasksLoss() {
    const auto rated = [](std::int64_t step) {
      MetricsRow row{.loss = 0.5, .values = {{"reward_accuracy", 0.75}}};
      if (step % 2 == 0) row.set("reward_margin", 2);  // Only a step with both ratings has a margin.
      return row;
    };
    testing::makeRun(fromPath(scratch_->path() / "sft"), 9, [](std::int64_t) { return MetricsRow{.loss = 3}; });
    testing::makeRun(fromPath(scratch_->path() / "kto"), 9, rated, {"task=kto"});
    ui_.emplace(fromPath(scratch_->path() / "kto"));
    WAIT_COMPARE(tile("leadTile"), "Reward accuracy: 75.0%");
    QCOMPARE(tile("scoreTile"), "Reward margin: 2.0000");
    WAIT_COMPARE(ui_->drawing("reward_marginChart").train.raw.size(), 4);
    QVERIFY(!hasChart("accuracy"));
    QVERIFY(ui_->find("reward_accuracyChart")->x() < ui_->find("lossChart")->x());

    WAIT_COMPARE(ui_->rows("runs"), 2);
    ui_->tickRow("runs", ui_->cell("runs", 0, 0) == "sft" ? 0 : 1);
    WAIT_COMPARE(ui_->find("lossChart")->findChild<QWidget*>("chartNote")->property("text"), "other tasks hidden");
    QCOMPARE(ui_->drawing("lossChart", 0).train.raw.size(), 9);
    QCOMPARE(ui_->drawing("lossChart", 1).train.raw.size(), 0);
  }

  void aGrpoRunShowsItsRewardsAndGroupsAndStartsANewRun() {
    const fs::path run = startGrpo("rewards: ['regex:[a-z]', 'regex:<b>|^'], group_size: 4", 4);
    QVERIFY(ui_->waitForText("runState", "Finished"));
    const std::string reward = fmt::format("{:.4f}", linesOf(run / run_files::kMetrics).back()["reward"].get<double>());
    WAIT_COMPARE(tile("leadTile"), QString::fromStdString("Validation reward: " + reward));
    QVERIFY(tile("scoreTile").startsWith("Tied groups"));
    QVERIFY(!hasChart("loss") && hasChart("reward") && hasChart("regex:[a-z]") && hasChart("completion_length"));

    ui_->clickTab("detailTabs", "Groups");
    QVERIFY(ui_->waitForText("groupStep", "4"));
    ui_->clickChart("rewardChart", 2);
    QVERIFY(ui_->waitForText("groupStep", "2"));
    QCOMPARE(ui_->rows("groups"), 4);
    const float tied = ui_->find<Chart>("rewardChart")->runs().first().history.train.at("tied_groups", 2);
    QCOMPARE(ui_->text("groupsSummary"), QString("%1 of 4 tied").arg(4 * tied));
    const QString text = ui_->text("groupText");
    VERIFY_CONTAINS(text, "Say <b>");
    VERIFY_CONTAINS(text, "Reference  It is");
    VERIFY_CONTAINS(text, "Pattern <b>|^: 1");
    QString rewards;
    for (const auto& match : QRegularExpression(R"(\nReward (\d) · )").globalMatch(text)) rewards += match.captured(1);
    QVERIFY2(QStringList({"2111", "2211", "2221"}).contains(rewards), qPrintable(text));
    QCOMPARE(ui_->cell("groups", 0, 0).toDouble(), 1 + static_cast<double>(rewards.count('2')) / 4);
    ui_->screenshot("groups");
    QVERIFY(ui_->click("followGroups") && ui_->waitForText("groupStep", "4"));

    QVERIFY(ui_->click("checkpointsMode"));
    WAIT_COMPARE(ui_->cell("checkpoints", 0, 5), QString::fromStdString(reward));
    QVERIFY(ui_->find<QTableView>("checkpoints")->isColumnHidden(4));
    ui_->screenshot("checkpoints-grpo");
    QVERIFY(ui_->click("followUp") && ui_->chooseFromMenu("followUpOnData"));
    ui_->acceptFile(fromPath(scratch_->write("pairs.csv", rowsOf("prompt,chosen,rejected", "Say @,It is @,No"))));
    QVERIFY(ui_->waitForText("planFitStatus", "Fits"));
    QCOMPARE(recipe().model.source, run.string());
    QCOMPARE(ui_->text("model.from"), "step:4");
    QVERIFY(recipe().task == Task::kDpo);
    ui_->screenshot("from-checkpoint");
  }

  void aRunWhoseGroupsAllTieSaysWhyAndShowsThem() {
    startGrpo("rewards: ['regex:never said'], group_size: 2", 8);
    QVERIFY(ui_->waitForText("runBanner", "cannot learn"));
    QVERIFY2(ui_->text("runBanner").endsWith("groups.jsonl."), qPrintable(ui_->text("runBanner")));
    QVERIFY(ui_->click("showGroups") && ui_->waitForText("groupsSummary", "8 of 8 tied"));
    QCOMPARE(ui_->text("groupStep"), "2");
    QCOMPARE(ui_->cell("groups", 0, 1), "tied");
    ui_->screenshot("all-tied");
    QVERIFY(ui_->click("fix"));
    WAIT_COMPARE(ui_->text("rewardArgument1"), "never said");
  }

 private:
  RecipeDraft* draft() { return ui_->window()->findChild<RecipeEditor*>()->document()->draft(); }
  Recipe recipe() { return draft()->recipe(); }

  void open(const fs::path& path) {
    ui_.emplace(fromPath(path));
    ui_->window()->resize(1024, 700);
  }

  /// Opens the rows on the Setup tab, with a model that needs no download.
  void openData(const std::string& rows) {
    open(scratch_->write("rows.csv", rows));
    QVERIFY(ui_->waitForText("dataSize", "rows"));
    draft()->editAll({{"model.source", "preset:tiny-llama"}, {"model.template", "chatml"}});
  }

  /// Trains on 16 prompts for one epoch.
  fs::path startGrpo(const std::string& objective, int batch) {
    scratch_->write("prompts.csv", rowsOf("question,answer", "Say <b>@</b>,It is @", 16));
    scratch_->write("held.csv", rowsOf("question,answer", "Tell @,It is @", 4));
    open(scratch_->write("grpo.yaml", fmt::format(R"(task: grpo
output: run
model: {{source: "preset:tiny-llama", template: chatml}}
data: {{train: prompts.csv, validation: held.csv}}
objective: {{{}, max_new_tokens: 6}}
train: {{epochs: 1, batch_size: {}, max_restarts: 0}}
eval: {{verdict: false}}
parallel: {{device: cpu, ranks: 1}}
)",
                                                  objective, batch)));
    ui_->click("start");
    return scratch_->path() / "run";
  }

  QString tasks() {
    const auto* box = ui_->find<QComboBox>("setupTask");
    QStringList names;
    for (int i = 0; i < box->count(); ++i) names.append(box->itemText(i).section(':', 0, 0));
    return names.join(' ');
  }

  QString tile(const char* name) { return ui_->find<Tile>(name)->title() + ": " + ui_->find<Tile>(name)->value(); }

  bool hasChart(const QString& metric) {
    const QWidget* chart = ui_->find(metric + "Chart");
    return chart != nullptr && chart->isVisible();
  }

  std::optional<testing::Scratch> scratch_;
  std::optional<testing::Driver> ui_;
  QByteArray wasOffline_;
};

TRAINYARD_TEST(ObjectivesTest)

}  // namespace trainyard

#include "objectives_test.moc"
