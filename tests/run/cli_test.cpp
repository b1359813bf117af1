#include <QScopeGuard>
#include <QTest>
#include <algorithm>
#include <csignal>

#include "base/files.h"
#include "base/messages.h"
#include "base/system.h"
#include "run/checkpoints/checkpoints.h"
#include "support/registry.h"
#include "text/chat/text_format.h"
#include "workspace.h"

namespace trainyard {
namespace {

using testing::is_running;
using testing::Outcome;
using testing::Workspace;

/// One epoch that lasts far longer than any test, so the run never saves on its own.
const QString kEndless = "train tiny.yaml data.train=many.jsonl train.batch_size=1 checkpoint.every_steps=0 ";

void write_many_rows(Workspace& space) {
  std::string rows;
  for (int i = 0; i < 20000; ++i) rows += json_line({{"text", "row " + std::to_string(i)}}) + "\n";
  space.write("many.jsonl", rows);
}

bool has_stepped(const RunStatus& status) { return status.step >= 2 || !is_live(status.state); }
bool has_ended(const RunStatus& status) { return !is_live(status.state); }

void send(std::int64_t pid, int signal) { QCOMPARE(::kill(static_cast<pid_t>(pid), signal), 0); }

std::vector<Event> events_of(const RunReader& reader, const std::string& type) {
  std::vector<Event> events;
  std::ranges::copy_if(reader.events(), std::back_inserter(events),
                       [&](const Event& event) { return event.type == type; });
  return events;
}

/// The last line of standard error, when `trainyard` is asked for JSON lines.
Json last_json_message(const Workspace& space, const QString& line) {
  qputenv(kJsonMessagesVariable, "1");
  const auto unset = qScopeGuard([] { qunsetenv(kJsonMessagesVariable); });
  return Json::parse(space.run(line).err.trimmed().section('\n', -1).toStdString());
}

void verify_refused(const Outcome& outcome, const QString& message) {
  QCOMPARE(outcome.status, kExitBadInput);
  VERIFY_CONTAINS(outcome.err, message);
  QCOMPARE(outcome.err.count("error: "), 1);
  QCOMPARE(outcome.out, "");
}

}  // namespace

class CliTest : public QObject {
  Q_OBJECT
 private slots:
  void badInputGetsOneMessageAndMakesNothing_data() {
    QTest::addColumn<QString>("line");
    QTest::addColumn<QString>("message");
    QTest::newRow("key") << "train tiny.yaml train.epoch=1"
                         << "[train.epoch]";
    QTest::newRow("recipe") << "train absent.yaml"
                            << "absent.yaml: No such file";
    QTest::newRow("file") << "train tiny.yaml data.train=absent.jsonl --detach"
                          << "absent.jsonl";
    QTest::newRow("row") << "train tiny.yaml data.train=broken.jsonl"
                         << "broken.jsonl:2";
    QTest::newRow("model") << "train tiny.yaml model.source=mamba"
                           << "mamba";
    QTest::newRow("own model folder") << "train tiny.yaml output=mine"
                                      << "already contains model";
    QTest::newRow("checked output") << "check tiny.yaml output=broken.jsonl"
                                    << "[output]";
    QTest::newRow("download") << "download owner/absent"
                              << "owner/absent";
    QTest::newRow("flag") << "train tiny.yaml --fast"
                          << "--fast";
    QTest::newRow("command") << "trian"
                             << "Did you mean train?";
    QTest::newRow("run") << "stop runs/tiny"
                         << "There is no such run";
  }

  void badInputGetsOneMessageAndMakesNothing() {
    QFETCH(QString, line);
    QFETCH(QString, message);
    Workspace space;
    space.write("broken.jsonl", "{\"text\": \"fine\"}\n{\"text\": \n");
    space.write("mamba/config.json", R"({"model_type": "mamba"})");
    space.write("mine/model/weights", "precious");
    verify_refused(space.run(line), message);
    QVERIFY(!fs::exists(space.path() / "runs"));
  }

  void errorsAreJsonLinesWithAKindOnRequest() {
    Workspace space;
    const Json setting = last_json_message(space, "train tiny.yaml train.epochs=-1");
    QCOMPARE(setting.value("kind", ""), "error");
    QCOMPARE(setting.value("error_kind", ""), "bad_setting");
    QCOMPARE(setting.value("key", ""), "train.epochs");
    // The engine prints this error.
    QCOMPARE(last_json_message(space, "generate ./absent hi").value("error_kind", ""), "bad_file");

    const Json failure =
        last_json_message(space, "train tiny.yaml optimizer.lr=1e30 optimizer.type=sgd train.clip_norm=0");
    QCOMPARE(failure.value("error_kind", ""), "diverged");
    QCOMPARE(to_string(space.status().error_kind), "diverged");
    QCOMPARE(events_of(space.read(), "failed").at(0).details.value("error_kind", ""), "diverged");
    // Logs stay text.
    VERIFY_CONTAINS(read_file(rank_log(space.folder(), 0)).c_str(), "error: ");
  }

  void checkAndPreviewDescribeWithoutMakingARun() {
    const Workspace space;
    const Json plan = space.run("check tiny.yaml --json train.batch_size=5 model.lora.rank=2").json();
    QCOMPARE(plan.at("steps").get<int>(), 6);
    QVERIFY(plan.at("trainable_parameters") < plan.at("parameters"));

    const Json sample = space.run("preview tiny.yaml --rows 1 --json").json();
    QCOMPARE(sample.at("labels").size(), sample.at("input_ids").size());
    QCOMPARE(sample.at("labels").front().get<int>(), -100);
    VERIFY_CONTAINS(space.run("preview tiny.yaml").out, "⟦8<|im_end|>⟧");
    QVERIFY(!fs::exists(space.path() / "runs"));
  }

  void checkFindsOverridesThatFitOrSaysThatNoneDo() {
    Workspace space;
    // Each rank's share must hold its libraries too.
    const std::int64_t memory = usable_memory_bytes();
    const std::int64_t ranks = memory > 100'000'000'000 ? 64 : (memory > 12'000'000'000 ? 8 : 4);
    // A layer has 4.2 million weights. At 16 bytes each, they take twice a rank's share of the host.
    const std::int64_t layers = memory / ranks / 8 / 4'200'000 + 1;
    space.write("large/config.json", json_line({{"model_type", "llama"},
                                                {"hidden_size", 512},
                                                {"intermediate_size", 2048},
                                                {"num_hidden_layers", layers},
                                                {"num_attention_heads", 4},
                                                {"vocab_size", 512}}));
    TextFormat::load({}, "chatml").save(space.path() / "large");
    const QString check = QString("check tiny.yaml model.source=./large parallel.ranks=%1 parallel.zero=0 ").arg(ranks);
    const Json plan = space.run(check + "--fit --plan-only --json").json();
    QVERIFY(!plan.at("fits").get<bool>());
    QString overrides;
    for (const Json& change : plan.at("fit").at("changes")) {
      QVERIFY(change.at("keeps_gradient").get<bool>());
      overrides += QString::fromStdString(change.value("key", "") + "=" + change.value("value", "") + " ");
    }
    const Json fitted = space.run(check + overrides + "--plan-only --json").json();
    QVERIFY(fitted.at("fits").get<bool>());
    QVERIFY(fitted.at("peak_bytes_per_rank") == plan.at("fit").at("peak_bytes_per_rank"));
    VERIFY_CONTAINS(space.run(check + "--fit").out, overrides.section(' ', 0, 0));

    space.write("ds.json", R"({"zero_optimization": {"stage": 0}, "train_batch_size": "auto"})");
    QVERIFY(!space.run(check + "deepspeed=ds.json train.batch_size=64 --fit").out.contains("parallel.zero="));

    const Outcome hopeless = space.run(check + "model.lora.rank=65536 --fit");
    QCOMPARE(hopeless.status, 2);
    VERIFY_CONTAINS(hopeless.err, "No setting makes it fit");
  }

  void previewPicksOneSampleAndAddsDetailsOnRequest() {
    const Workspace space;
    const Json sample = space.run("preview tiny.yaml --sample 12 --json --details").json();
    QCOMPARE(sample.at("line").get<int>(), 12);
    QCOMPARE(sample.at("pieces").size(), sample.at("input_ids").size());
    int counted = 0;
    for (const Json& count : sample.at("data").at("lengths").at("counts")) counted += count.get<int>();
    QCOMPARE(counted, 12);
    VERIFY_CONTAINS(space.run("preview tiny.yaml --sample 13").err, "They go from 1 to 12");
  }

  void aFinishedRunResumesOnlyWhenMadeLonger() {
    const Workspace space;
    const Outcome trained = space.run("train tiny.yaml generate.prompts=1+1? generate.max_new_tokens=2");
    VERIFY_SUCCEEDS(trained);
    VERIFY_CONTAINS(trained.out, "Before (step 0)");
    VERIFY_CONTAINS(trained.out, "After (step 6)");
    QCOMPARE(space.run("status runs/tiny --json").json().at("state").dump(), "\"finished\"");
    QCOMPARE(space.run("checkpoints runs/tiny --json").json().back().at("path").get<std::string>(),
             (space.folder() / "checkpoints/tiny_epoch_2_step_6").string());

    const std::string recipe = read_file(space.folder() / run_files::kRecipe);
    verify_refused(space.run("train tiny.yaml"), "already holds a run");
    verify_refused(space.run("pause runs/tiny"), "finished");
    verify_refused(space.run("generate runs/tinny hi"), "There is no such run");
    verify_refused(space.run("generate runs/tiny/checkpoints/tiny_epoch_2_step_6 hi"), "--from step:N");
    verify_refused(space.run("resume runs/tiny"), "train.epochs=3");
    verify_refused(space.run("resume runs/tiny train.epochs=3 optimizer.type=sgd"), "[optimizer.type]");
    verify_refused(space.run("resume runs/tiny train.epochs=3 data.max_length=25"), "[data.train]");
    VERIFY_SUCCEEDS(space.run("train tiny.yaml --resume-if-present"));
    QCOMPARE(read_file(space.folder() / run_files::kRecipe), recipe);

    VERIFY_SUCCEEDS(space.run("resume runs/tiny train.epochs=3"));
    QCOMPARE(space.losses().size(), 9U);
    verify_refused(space.run("resume runs/tiny --from epoch:2"), "resume runs/tiny --from epoch:2 train.epochs=3");
    QCOMPARE(events_of(space.read(), "changed").at(0).details.dump(), R"({"settings":{"train.epochs":3}})");
  }

  void aBranchRepeatsItsParentAndLeavesItUnchanged() {
    const Workspace space;
    VERIFY_SUCCEEDS(space.run("train tiny.yaml"));
    const std::vector<double> uninterrupted = space.losses();
    VERIFY_SUCCEEDS(space.run("resume runs/tiny train.epochs=3 optimizer.lr=0.5"));
    const std::string metrics = read_file(space.folder() / run_files::kMetrics);

    VERIFY_SUCCEEDS(space.run("resume runs/tiny --from epoch:1"));

    // The parent's later change is not inherited.
    QCOMPARE(space.losses("tiny-2"), uninterrupted);
    QCOMPARE(events_of(space.read("tiny-2"), "branched").at(0).details.value("parent", ""), space.folder().string());
    QCOMPARE(list_checkpoints(space.folder("tiny-2")).front().path.filename(), "tiny-2_epoch_1_step_3");
    QCOMPARE(read_file(space.folder() / run_files::kMetrics), metrics);
    QCOMPARE(list_checkpoints(space.folder()).size(), 3U);
    verify_refused(space.run("resume runs/tiny --from epoch:1 --into runs/tiny-2"), "already holds a run");
    QCOMPARE(space.run("runs --json").json().size(), 2U);
  }

  void aDamagedCheckpointCostsOnlyItsSteps() {
    const Workspace space;
    VERIFY_SUCCEEDS(space.run("train tiny.yaml"));
    const std::vector<double> uninterrupted = space.losses();
    const Checkpoint last = list_checkpoints(space.folder()).back();
    fs::resize_file(last.path / last.files.front().name, 100);

    QVERIFY(space.run("checkpoints runs/tiny --json").json().back().at("damaged").get<bool>());

    const Outcome resumed = space.run("resume runs/tiny");

    VERIFY_SUCCEEDS(resumed);
    VERIFY_CONTAINS(resumed.err, "The latest intact checkpoint is at step 3");
    QCOMPARE(space.losses(), uninterrupted);
    std::vector<std::string> notices;
    QCOMPARE(find_checkpoint(space.folder(), "latest", notices).position.step, 6);
  }

  void changedDataNeedsAllowChangedInputs() {
    Workspace space;
    VERIFY_SUCCEEDS(space.run("train tiny.yaml train.epochs=1"));
    space.write("rows.jsonl", R"({"prompt": "a", "completion": "b"})");
    verify_refused(space.run("resume runs/tiny train.epochs=2"), "rows.jsonl");
    QCOMPARE(last_json_message(space, "resume runs/tiny train.epochs=2").value("error_kind", ""), "changed_inputs");
    VERIFY_SUCCEEDS(space.run("resume runs/tiny train.epochs=2 --allow-changed-inputs"));
    QCOMPARE(space.status().step, 4);
  }

  void aDetachedRunIsPausedSavedStoppedAndResumed() {
    Workspace space;
    write_many_rows(space);
    const Outcome started = space.run(kEndless + "parallel.ranks=2 --detach");
    QCOMPARE(started.out.toStdString(), space.folder().string() + "\n");
    const std::vector<std::int64_t> pids = space.status().pids;
    QCOMPARE(pids.size(), 2U);
    verify_refused(space.run("resume runs/tiny"), "The run is live");

    // The first of these finds the run still starting.
    VERIFY_SUCCEEDS(space.run("pause runs/tiny"));
    QCOMPARE(space.status().state, RunState::kPaused);
    const std::int64_t paused_at = space.status().step;
    VERIFY_SUCCEEDS(space.run("save runs/tiny"));
    QCOMPARE(list_checkpoints(space.folder()).at(0).position.step, paused_at);
    QCOMPARE(space.status().step, paused_at);
    VERIFY_SUCCEEDS(space.run("continue runs/tiny"));
    QVERIFY(space.reaches([&](const RunStatus& status) { return status.step > paused_at; }));

    VERIFY_SUCCEEDS(space.run("stop runs/tiny"));
    const RunStatus stopped = space.status();
    QCOMPARE(stopped.state, RunState::kStopped);
    QCOMPARE(list_checkpoints(space.folder()).back().position.step, stopped.step);
    QVERIFY(std::ranges::none_of(pids, is_running));

    VERIFY_SUCCEEDS(space.run(QString("resume runs/tiny parallel.ranks=1 train.max_steps=%1").arg(stopped.step + 2)));
    QCOMPARE(std::ssize(space.losses()), stopped.step + 2);
  }

  void aFailedSavePausesTheRunWithNothingLost() {
    Workspace space;
    write_many_rows(space);
    VERIFY_SUCCEEDS(space.run(kEndless + "parallel.ranks=2 --detach"));
    QVERIFY(space.reaches(has_stepped));
    const fs::path checkpoints = space.folder() / run_files::kCheckpoints;
    fs::remove(checkpoints);
    replace_file(checkpoints, "in the way");

    const Outcome refused = space.run("stop runs/tiny");
    QCOMPARE(refused.status, kExitFailed);
    VERIFY_CONTAINS(refused.err, "The checkpoint was not saved");
    const RunStatus held = space.status();
    QCOMPARE(held.state, RunState::kPaused);

    fs::remove(checkpoints);
    VERIFY_SUCCEEDS(space.run("stop runs/tiny"));
    QCOMPARE(list_checkpoints(space.folder()).at(0).position.step, held.step);
  }

  void theBestValidationIsSavedAndKept() {
    const Workspace space;
    // The learning rate is so high that the loss rises again after the first warmup steps.
    VERIFY_SUCCEEDS(
        space.run("train tiny.yaml data.validation=rows.jsonl train.validate_every=1 train.epochs=1 "
                  "train.batch_size=1 checkpoint.every_steps=0 checkpoint.keep=1 optimizer.lr=2 "
                  "schedule.warmup_steps=200"));
    const MetricsRow best = std::ranges::min(space.read().validation(), {}, &MetricsRow::loss);
    QVERIFY(best.step < space.status().step);
    std::vector<std::string> notices;
    QCOMPARE(find_checkpoint(space.folder(), "best", notices).position.step, best.step);
  }

  void aRunOutlivesItsBaseModel() {
    const Workspace space;
    VERIFY_SUCCEEDS(space.run("train tiny.yaml output=runs/first train.max_steps=2"));
    VERIFY_SUCCEEDS(space.run("export runs/first --format hf --out base"));
    VERIFY_SUCCEEDS(space.run("train tiny.yaml model.source=base output=runs/full train.max_steps=1"));
    VERIFY_SUCCEEDS(
        space.run("train tiny.yaml model.source=base output=runs/lora train.max_steps=1 model.lora.rank=2"));
    fs::rename(space.path() / "base", space.path() / "moved");

    VERIFY_SUCCEEDS(space.run("resume runs/full train.max_steps=2"));
    VERIFY_SUCCEEDS(space.run("export runs/full --format hf --out other"));
    verify_refused(space.run("resume runs/lora train.max_steps=2"), "[model.source]");
    verify_refused(space.run("resume runs/lora train.max_steps=2 model.source=other"), "changed since the checkpoint");
    VERIFY_SUCCEEDS(space.run("resume runs/lora train.max_steps=2 model.source=moved"));
  }

  void aKilledRankFailsTheRunAndIsNamed() {
    Workspace space;
    write_many_rows(space);
    const auto supervisor = space.start(kEndless + "parallel.ranks=2");
    QVERIFY(space.reaches(has_stepped));
    const std::vector<std::int64_t> pids = space.status().pids;

    send(pids.at(1), SIGKILL);

    const Outcome outcome = Workspace::finish(*supervisor);
    QCOMPARE(outcome.status, kExitFailed);
    VERIFY_CONTAINS(outcome.err, "error: Rank 1 was killed by signal 9");
    QCOMPARE(space.status().state, RunState::kFailed);
    QCOMPARE(events_of(space.read(), "failed").at(0).details.value("message", ""), space.status().error);
    QVERIFY(std::ranges::none_of(pids, is_running));
  }

  void aRankErrorBecomesTheRunError() {
    const Workspace space;
    const Outcome outcome = space.run("train tiny.yaml optimizer.lr=1e30 optimizer.type=sgd train.clip_norm=0");
    QCOMPARE(outcome.status, kExitFailed);
    VERIFY_CONTAINS(space.status().error.c_str(), "not finite");
  }

  void weightsThatOverflowAreNotSaved() {
    const Workspace space;
    const Outcome outcome = space.run(
        "train tiny.yaml optimizer.lr=1e38 train.max_steps=1 schedule.warmup_steps=0 "
        "data.validation=rows.jsonl");
    QCOMPARE(outcome.status, kExitFailed);
    VERIFY_CONTAINS(outcome.err, "The validation loss of step 1 is not finite");
    QVERIFY(list_checkpoints(space.folder()).empty());
  }

  void noRankOutlivesAKilledSupervisor() {
    Workspace space;
    write_many_rows(space);
    const auto supervisor = space.start(kEndless + "parallel.ranks=2");
    QVERIFY(space.reaches(has_stepped));
    const std::vector<std::int64_t> pids = space.status().pids;

    supervisor->kill();

    QVERIFY(space.reaches(has_ended));
    QCOMPARE(space.status().state, RunState::kInterrupted);
    QTRY_VERIFY_WITH_TIMEOUT(std::ranges::none_of(pids, is_running), 60000);
    // It never saved, so it starts again.
    const Outcome again = space.run("resume runs/tiny train.max_steps=1 parallel.ranks=1");
    VERIFY_SUCCEEDS(again);
    VERIFY_CONTAINS(again.err, "starts again from step 0");
    QCOMPARE(space.losses().size(), 1U);
  }

  void signalsSaveAndStop_data() {
    QTest::addColumn<int>("signal");
    QTest::addColumn<bool>("whileStarting");
    QTest::newRow("Ctrl-C") << SIGINT << false;
    QTest::newRow("SIGTERM while starting") << SIGTERM << true;
  }

  void signalsSaveAndStop() {
    QFETCH(int, signal);
    QFETCH(bool, whileStarting);
    Workspace space;
    write_many_rows(space);
    const auto supervisor = space.start(kEndless);
    QVERIFY(space.reaches([&](const RunStatus& now) { return whileStarting ? !now.pids.empty() : has_stepped(now); }));

    send(supervisor->processId(), signal);

    VERIFY_SUCCEEDS(Workspace::finish(*supervisor));
    QCOMPARE(space.status().state, RunState::kStopped);
    QCOMPARE(list_checkpoints(space.folder()).at(0).position.step, space.status().step);
  }

  void aSecondCtrlCKillsAFrozenRunAndUnblocksPendingCommands() {
    Workspace space;
    write_many_rows(space);
    const auto supervisor = space.start(kEndless);
    QVERIFY(space.reaches([](const RunStatus& status) { return !status.pids.empty(); }));
    const std::int64_t rank = space.status().pids.front();
    send(rank, SIGSTOP);
    const auto sender = space.start("save runs/tiny");
    const auto waiting = [&] {
      return std::distance(fs::directory_iterator(space.folder() / run_files::kCommands), {});
    };
    QTRY_COMPARE_WITH_TIMEOUT(waiting(), 1, 60000);

    send(supervisor->processId(), SIGINT);
    QTRY_COMPARE_WITH_TIMEOUT(waiting(), 2, 60000);
    send(supervisor->processId(), SIGINT);

    QCOMPARE(Workspace::finish(*supervisor).status, kExitFailed);
    QCOMPARE(space.status().state, RunState::kInterrupted);
    QVERIFY(!is_running(rank));
    VERIFY_CONTAINS(Workspace::finish(*sender).err, "ended before it could save");
  }

  void runsStartedAtOnceShareNeitherPortNorFolder() {
    const Workspace space;
    const auto first = space.start("train tiny.yaml parallel.ranks=2");
    const auto rival = space.start("train tiny.yaml parallel.ranks=2");
    const auto other = space.start("train tiny.yaml parallel.ranks=2 output=runs/other");

    const auto [won, lost] = std::minmax({Workspace::finish(*first).status, Workspace::finish(*rival).status});
    QCOMPARE(won, 0);
    QCOMPARE(lost, kExitBadInput);
    VERIFY_SUCCEEDS(Workspace::finish(*other));
    QCOMPARE(space.losses().size(), 6U);
    QCOMPARE(space.losses("other"), space.losses());
  }
};

TRAINYARD_TEST(CliTest)

}  // namespace trainyard

#include "cli_test.moc"
