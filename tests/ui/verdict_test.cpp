#include <fmt/format.h>

#include <QApplication>
#include <QComboBox>
#include <QDialog>
#include <QLabel>
#include <QScrollArea>
#include <QTableView>
#include <QTest>

#include "../verdict/examples.h"
#include "audio/decode.h"
#include "base/files.h"
#include "driver.h"
#include "made_runs.h"
#include "results.h"
#include "run/journal.h"
#include "run/run_lock.h"
#include "support/registry.h"
#include "support/scratch.h"
#include "ui/pages/runs_page.h"
#include "ui/support/background.h"
#include "ui/verdict/result_model.h"
#include "ui/verdict/verdict_page.h"

namespace trainyard {
namespace {

RowResult answered(const std::string& prompt, const std::string& reference, const std::string& base,
                   const std::string& tuned) {
  return {.file = "/data/tickets.csv",
          .prompt = prompt,
          .reference = reference,
          .output = {.loss = tuned == reference ? 0.2 : 3, .tokens = 2, .prediction = tuned},
          .baseline = RowOutput{.loss = 8, .tokens = 2, .prediction = base}};
}

Evaluation scored(AnswerKind kind, std::vector<RowResult> rows) {
  Evaluation evaluation{.info = {.model = "run", .step = 3, .baseline = "base", .baseline_is_base = true, .kind = kind},
                        .rows = std::move(rows)};
  if (kind == AnswerKind::kText) evaluation.info.scorers = {"exact"};
  evaluation.info.total_rows = std::ssize(evaluation.rows);
  score_rows(evaluation, {});
  return evaluation;
}

/// 16 rows are fixed, one is broken, two are still wrong and one is still right.
Evaluation tickets() {
  std::vector<RowResult> rows;
  rows.reserve(20);
  for (int i = 0; i < 16; ++i) {
    const std::string label = i < 10 ? "billing" : "<b>bug";
    rows.push_back(answered(fmt::format("Ticket {}", i), label, "Sorry to hear that", label));
  }
  rows.push_back(answered("<img src=x>\nÜber-charged", "billing", "billing", "<b>bug"));
  rows.push_back(answered("It crashes", "<b>bug", "Oh", "billing"));
  rows.push_back(answered("It hangs", "<b>bug", "Oh", "no idea"));
  rows.push_back(answered("A refund", "billing", "billing", "billing"));
  for (std::int64_t line = 2; RowResult& result : rows) result.line = line++;
  rows[3].is_trained_on = true;
  Evaluation evaluation = scored(AnswerKind::kText, rows);
  evaluation.forgetting = {{"Count to two", "1 2", "one two", 0.1, 4, 4, 10},
                           {"<i>Name a sea", "Baltic", "billing", 9, 4, 8, 10}};
  return evaluation;
}

}  // namespace

class VerdictTest : public QObject {
  Q_OBJECT
 private slots:
  void init() {
    scratch_.emplace();
    run_ = fromPath(scratch_->path() / "run");
  }

  void cleanup() {
    ui_.reset();
    testing::forgetEverything();
  }

  void anOpenedRunLeadsWithItsFigures() {
    QVERIFY(open(tickets()));
    QCOMPARE(ui_->text("headline"), "Better than the base model");
    VERIFY_CONTAINS(ui_->text("caveats"), "1 of the 20 rows");
    QCOMPARE(ui_->text("exact.baseline"), "10.0%");
    QCOMPARE(ui_->text("exact.value"), "85.0%");
    QCOMPARE(ui_->text("exact.difference"), "+75.0 points, better");
    QCOMPARE(ui_->text("unseen.value"), "84.2%");
    QCOMPARE(ui_->text("loss.baseline"), "4.0000");
    VERIFY_CONTAINS(ui_->disabledReason("exportVerdict"), "no longer has");

    const int bug = ui_->cell("confusion", 0, 0) == "<b>bug" ? 0 : 1;
    QStringList line;
    for (const int column : {0, 1 + bug, 2 - bug, 3, 4, 5}) line += ui_->cell("confusion", bug, column);
    QCOMPARE(line, QStringList({"<b>bug", "6", "1", "1", "85.7%", "75.0%"}));

    QCOMPARE(ui_->text("generalPrompt"), "<i>Name a sea");
    QCOMPARE(ui_->text("generalTuned"), "billing");
    QVERIFY(ui_->click("nextChanged"));
    QCOMPARE(ui_->text("generalPrompt"), "Count to two");
    for (const QLabel* label : ui_->window()->findChild<VerdictPage*>()->findChildren<QLabel*>())
      QVERIFY2(label->textFormat() == Qt::PlainText, qPrintable(label->text()));

    ui_->window()->resize(1024, 700);
    QTest::qWait(20);
    QCOMPARE(ui_->window()->size(), QSize(1024, 700));
    const auto* report = ui_->find<QScrollArea>("report");
    QCOMPARE(report->widget()->width(), report->viewport()->width());
  }

  void pairsAreListedWithBothRepliesAndTheirMargin() {
    store(testing::pairs());
    makeRun(run_);
    ui_.emplace(run_);
    ui_->window()->resize(1024, 700);
    QVERIFY(ui_->waitForText("rowRejected", "<i>No."));
    ui_->screenshot("verdict-pairs");
    QVERIFY(ui_->click("showRight"));
    ui_->screenshot("verdict-pair-rows");
    QVERIFY(ui_->click("allRows"));
    WAIT_COMPARE(ui_->rows("results"), 20);
    QCOMPARE(ui_->text("reward_accuracy.difference"), "+35.0 points, better");
    QCOMPARE(ui_->cell("results", 0, ResultModel::kReward), "-0.5000");
    VERIFY_CONTAINS(ui_->text("rowReferenceNote"), "Reward -0.5000");
    QVERIFY(!ui_->find<QWidget>("rowAnswer")->isVisible());
    QVERIFY(ui_->click("answeredRows"));
    WAIT_COMPARE(ui_->rows("results"), 1);
    QCOMPARE(ui_->text("rowAnswer"), "Of course.");
    ui_->screenshot("verdict-pair-answers");
  }

  void rowsAreFilteredSearchedAndShownInFull() {
    QVERIFY(open(tickets()));
    QCOMPARE(ui_->text("fixedRows"), "Fixed  16");
    QCOMPARE(ui_->cell("results", 3, ResultModel::kTrainedOn), "Yes");
    QVERIFY(ui_->click("showBroken"));
    WAIT_COMPARE(ui_->rows("results"), 1);
    QCOMPARE(ui_->cell("results", 0, ResultModel::kPrompt), "<img src=x> Über-charged");
    VERIFY_CONTAINS(ui_->find<QTableView>("results")->currentIndex().data(Qt::ToolTipRole).toString(), "&lt;img");
    QCOMPARE(ui_->text("rowPrompt"), "<img src=x>\nÜber-charged");
    QCOMPARE(ui_->text("rowBaseline"), "billing");
    QCOMPARE(ui_->text("rowAnswer"), "<b>bug");
    QCOMPARE(ui_->text("rowOrigin"), "tickets.csv, line 18");

    QVERIFY(ui_->click("stillWrongRows"));
    WAIT_COMPARE(ui_->rows("results"), 2);
    ui_->type("resultSearch", "NO IDEA");
    WAIT_COMPARE(ui_->rows("results"), 1);
    QCOMPARE(ui_->text("rowPrompt"), "It hangs");
    QVERIFY(ui_->click("trainedOnRows"));
    QVERIFY(ui_->waitForText("resultStatus", "No row matches"));
    ui_->type("resultSearch", "");
    QVERIFY(ui_->waitForText("rowPrompt", "Ticket 3"));
  }

  void picksAnEvaluationAndSavesIt() {
    Evaluation older = scored(AnswerKind::kText, std::vector(8, answered("Ping", "pong", "pong", "nothing")));
    older.info.data = "/data/test.csv";
    older.info.time = 1e9;
    store(older);
    QVERIFY(open(tickets()));
    QVERIFY(ui_->choose("evaluation", "test.csv"));
    QCOMPARE(ui_->text("headline"), "Worse than the base model");
    WAIT_COMPARE(ui_->rows("results"), 8);

    QVERIFY(ui_->click("saveHtml"));
    ui_->acceptFile(fromPath(scratch_->path() / "page"));
    QVERIFY(ui_->waitForText("verdictBanner", "Saved"));
    VERIFY_CONTAINS(QString::fromStdString(read_file(scratch_->path() / "page.html")), "Worse than the base model");

    // The message belongs to this run.
    makeRun(run_ + "-2");
    runs()->selection().select(run_ + "-2");
    QVERIFY(ui_->waitForText("verdictState", "Nothing to evaluate"));
    QCOMPARE(ui_->text("verdictBanner"), "");
    runs()->selection().select(run_);
    VERIFY_CONTAINS(ui_->text("verdictBanner"), "Saved");
  }

  void saysWhatFailedOrIsDamaged() {
    makeRun(run_);
    record_event(toPath(run_), "verdict_failed", 3, {{"message", "The scorer <b>judge hung."}});
    ui_.emplace(run_);
    QVERIFY(ui_->waitForText("runState", "Finished"));
    QTest::keySequence(ui_->window(), QKeySequence("Ctrl+6"));
    QVERIFY(ui_->waitForText("verdictAdvice", "The scorer <b>judge hung."));

    const fs::path folder = store(tickets());
    replace_file(folder / evaluation_files::kRows, "{\n");
    QVERIFY(ui_->click("runsMode") && ui_->click("verdictMode"));
    QVERIFY(ui_->waitForText("resultStatus", "rows.jsonl"));
    QCOMPARE(ui_->text("exact.value"), "85.0%");

    replace_file(folder / evaluation_files::kSummary, "[]");
    ui_.emplace(run_);
    QVERIFY(ui_->waitForText("runState", "Finished") && ui_->click("verdictMode"));
    QVERIFY(ui_->waitForText("verdictAdvice", "summary.json"));
  }

  void aFinishingRunLeadsOnlyFromItsDashboard_data() {
    QTest::addColumn<QString>("mode");
    for (const char* mode : {"runsMode", "checkpointsMode", "newMode"}) QTest::newRow(mode) << mode;
  }

  void aFinishingRunLeadsOnlyFromItsDashboard() {
    QFETCH(QString, mode);
    makeRun(run_);
    std::optional<RunLock> lock(toPath(run_));
    write_status(toPath(run_), {.state = RunState::kRunning, .step = 1, .steps = 3});
    ui_.emplace(run_);
    QVERIFY(ui_->waitForText("runState", "Running") && ui_->click("verdictMode"));
    QVERIFY(ui_->waitForText("verdictState", "Still training"));
    QVERIFY(ui_->click(mode));

    store(tickets());
    write_status(toPath(run_), {.state = RunState::kFinished, .step = 3, .steps = 3});
    lock.reset();
    runs()->selection().refresh();
    const auto* page = ui_->window()->findChild<VerdictPage*>();
    WAIT_VERIFY(runs()->selection().selected().isIn(RunState::kFinished));
    QCoreApplication::processEvents();
    WAIT_VERIFY(page->evaluations() != nullptr && page->evaluations()->size() == 1);
    QCOMPARE(page->isVisible(), mode == "runsMode");
  }

  void playsClipsButNoOtherFile() {
    const std::string wav = encode_wav(std::vector<float>(8000, 0.25F));
    std::vector<RowResult> rows(3, answered("low", "a low whistle", "a", "a slow whistle"));
    rows[0].media = scratch_->write("low.wav", wav).string();
    rows[1].media = scratch_->write("script.wav", "#!/bin/sh\n").string();
    rows[2].file =
        scratch_->write("clips.jsonl", R"({"key": "low", "wav": "low.wav", "txt": "a low whistle"})").string();
    rows[2].line = 1;
    QVERIFY(open(scored(AnswerKind::kTranscript, rows),
                 {"task=speech", "model.encoder=preset:tiny-whisper", "data.validation=" + rows[2].file}));
    QCOMPARE(ui_->text("rowAnswer"), "a slow whistle");
    VERIFY_CONTAINS(ui_->text("rowAnswerNote"), "WER 33.3%");

    testing::Player player;
    for (const int index : {0, 2}) {
      ui_->clickRow("results", index);
      QVERIFY(ui_->click("playRow"));
      WAIT_COMPARE(player.played.size(), 1);
      QCOMPARE(player.played.takeFirst().size(), wav.size());
    }
    ui_->clickRow("results", 1);
    QVERIFY(ui_->click("playRow"));
    QVERIFY(ui_->waitForText("rowProblem", "script.wav"));
    QVERIFY(player.played.isEmpty());
  }

  void showsAnImageAndItsLabel() {
    std::vector<RowResult> rows(2, answered("red.png", "red", "blue", "red"));
    rows[0].media = (scratch_->path() / "red.png").string();
    rows[1].media = scratch_->write("broken.png", "no image").string();
    QImage red(8, 8, QImage::Format_RGB32);
    red.fill(Qt::red);
    QVERIFY(red.save(QString::fromStdString(rows[0].media)));
    QVERIFY(open(scored(AnswerKind::kClass, rows)));
    QCOMPARE(ui_->text("rowReference"), "red");
    WAIT_VERIFY(!ui_->find<QLabel>("rowImage")->pixmap().isNull());
    QCOMPARE(ui_->find<QLabel>("rowImage")->pixmap().toImage().pixelColor(4, 4), QColor(Qt::red));
    ui_->clickRow("results", 1);
    QVERIFY(ui_->waitForText("rowImage", "No preview"));
  }

  void evaluatesARealRunAndTriesItsRows() {
    testing::outputOf(
        {"train", testing::writeTinyRecipe(fromPath(scratch_->path()), 1), "generate.prompts=[]", "train.epochs=1"});
    ui_.emplace(run_);
    QVERIFY(ui_->waitForText("runState", "Finished") && ui_->click("verdictMode"));
    QVERIFY(ui_->waitForText("verdictState", "No verdict yet"));
    QVERIFY(ui_->click("evaluateNow") && ui_->click("cancelEvaluation"));
    QVERIFY(ui_->waitForText("verdictBanner", "cancelled"));
    QVERIFY(list_evaluations(toPath(run_)).empty());
    ui_->screenshot("verdict-empty");
    QVERIFY(ui_->click("evaluateNow"));
    ui_->screenshot("verdict-busy");
    QVERIFY(ui_->waitForText("rowPrompt", "What follows 40?"));
    QCOMPARE(ui_->rows("results"), 4);

    ui_->drop(fromPath(scratch_->write("other.jsonl", R"({"colour": "red"})")));
    QVERIFY(ui_->waitForText("verdictBanner", "other.jsonl"));
    WAIT_VERIFY(ui_->text("verdictBanner").startsWith("Could not evaluate"));
    WAIT_COMPARE(ui_->disabledReason("scoreFile"), "");
    ui_->drop(fromPath(scratch_->path() / "train.jsonl"));
    QVERIFY(ui_->waitForText("trainedOnRows", "24"));
    QCOMPARE(ui_->find<QComboBox>("evaluation")->count(), 2);

    QVERIFY(ui_->click("exportVerdict"));
    VERIFY_CONTAINS(ui_->dialog()->windowTitle(), "step 6");
    ui_->dialog()->reject();
    QVERIFY(ui_->click("tryRow"));
    QCOMPARE(ui_->text("message"), "What follows 10?");
    WAIT_VERIFY(ui_->find("validationRow")->isEnabled());
    QVERIFY(ui_->choose("validationRow", "What follows 41?") && ui_->click("send"));
    QCOMPARE(ui_->text("referenceReply"), "After it comes 42.");
    QVERIFY(ui_->click("unloadModels"));
    WAIT_VERIFY(qApp->findChildren<CliProcess*>().isEmpty());
  }

  void fixingTheDataLeadsToTheNewRunsVerdict() {
    const QString recipe = testing::writeTinyRecipe(fromPath(scratch_->path()), 1);
    scratch_->write("train.jsonl", read_file(scratch_->path() / "train.jsonl") +
                                       R"({"prompt": "What follows 10?", "completion": "After it comes 11."})");
    testing::outputOf({"train", recipe, "generate.prompts=[]", "train.epochs=1", "eval.verdict=true"});
    ui_.emplace(run_);
    ui_->window()->resize(1024, 700);
    QVERIFY(ui_->waitForText("rowPrompt", "What follows 40?"));
    VERIFY_CONTAINS(ui_->find<QComboBox>("evaluation")->currentText(), "step 7");

    ui_->clickTab("verdictTabs", "Fix the data");
    QVERIFY(ui_->click("auditUsesModel") && ui_->click("runAudit") && ui_->click("tickSuspects"));
    ui_->screenshot("verdict-audit");
    QVERIFY(ui_->click("excludeAndTrain"));
    QVERIFY(ui_->waitForText("runName", "run-2"));
    QVERIFY(ui_->waitForText("rowPrompt", "What follows 40?"));
    // Without the duplicate, an epoch has one step fewer.
    VERIFY_CONTAINS(ui_->find<QComboBox>("evaluation")->currentText(), "step 6");
  }

 private:
  RunsPage* runs() { return ui_->window()->findChild<RunsPage*>(); }

  static void makeRun(const QString& folder, const std::vector<std::string>& overrides = {}) {
    testing::makeRun(folder, 3, [](std::int64_t) { return MetricsRow{.loss = 1}; }, overrides);
  }

  fs::path store(const Evaluation& evaluation) {
    return store_evaluation(toPath(run_) / evaluation_files::kFolder, evaluation).path;
  }

  bool open(const Evaluation& evaluation, const std::vector<std::string>& overrides = {}) {
    store(evaluation);
    makeRun(run_, overrides);
    ui_.emplace(run_);
    return ui_->waitUntil([&] { return !ui_->text("rowAnswer").isEmpty(); });
  }

  std::optional<testing::Scratch> scratch_;
  QString run_;
  std::optional<testing::Driver> ui_;
};

TRAINYARD_TEST(VerdictTest)

}  // namespace trainyard

#include "verdict_test.moc"
