#include <sys/resource.h>

#include <QTest>
#include <bit>
#include <cmath>
#include <csignal>
#include <future>
#include <random>

#include "base/files.h"
#include "base/hash.h"
#include "recipe/yaml/recipe_yaml.h"
#include "run/checkpoints/checkpoints.h"
#include "run/checkpoints/maintenance.h"
#include "run/checkpoints/publish.h"
#include "run/checkpoints/retention.h"
#include "run/control.h"
#include "run/journal.h"
#include "run/known_runs.h"
#include "run/logging/run_writer.h"
#include "run/run_lock.h"
#include "run/run_reader.h"
#include "support/registry.h"
#include "support/scratch.h"

namespace trainyard {
namespace {

using testing::input_error_of;
using testing::Scratch;
using Steps = std::vector<std::int64_t>;

template <typename Action>
QString error_of(Action action) {
  try {
    action();
  } catch (const std::exception& error) {
    return QString::fromUtf8(error.what());
  }
  return {};
}

std::vector<CompletionGroup> groups_saying(const std::string& text) {
  return {{7,
           {"rows.jsonl", 3},
           "2+2?",
           "4",
           {{{5, 2}, text, false, {1, 0.1}, 1.1, 0.7}, {{9}, "no", true, {0, 0}, 0, -0.7}}}};
}

/// While it exists, no file can grow past `bytes`.
class FullDisk {
 public:
  explicit FullDisk(rlim_t bytes) : handler_(std::signal(SIGXFSZ, SIG_IGN)) {
    ::getrlimit(RLIMIT_FSIZE, &before_);
    const rlimit limit{bytes, before_.rlim_max};
    ::setrlimit(RLIMIT_FSIZE, &limit);
  }
  FullDisk(const FullDisk&) = delete;
  FullDisk& operator=(const FullDisk&) = delete;
  ~FullDisk() {
    ::setrlimit(RLIMIT_FSIZE, &before_);
    std::ignore = std::signal(SIGXFSZ, handler_);
  }

 private:
  void (*handler_)(int);
  rlimit before_{};
};

}  // namespace

class RunFolderTest : public QObject {
  Q_OBJECT
 private slots:
  void init() {
    scratch_ = std::make_unique<Scratch>();
    qputenv("XDG_STATE_HOME", (scratch_->path() / "state").c_str());
    run_ = make_run("first");
    notices_.clear();
  }

  void aMovedRunOpensButANewerFormatDoesNot() {
    const fs::path moved = scratch_->path() / "moved";
    fs::rename(run_, moved);
    QCOMPARE(read_run_recipe(moved / "").output, moved);

    scratch_->write("moved/recipe.yaml", "format: 2\n");
    VERIFY_CONTAINS(input_error_of([&] { read_run_recipe(moved); }), "format 2");
  }

  void anOutputNeverReplacesTheUsersFiles() {
    VERIFY_CONTAINS(input_error_of([&] { require_free_output(run_); }), "already holds a run");
    const fs::path recipe = scratch_->write("project/recipe.yaml", "");
    QVERIFY(!is_run_folder(recipe.parent_path()));
    VERIFY_CONTAINS(input_error_of([&] { require_free_output(recipe.parent_path()); }), "already contains recipe.yaml");
    VERIFY_CONTAINS(input_error_of([&] { require_free_output(recipe / "below"); }), "is a file");

    make_run("first-2");
    QCOMPARE(free_run_path(run_), scratch_->path() / "first-3");
  }

  void numbersReadBackExactlyAndNonFiniteOnesAsNull() {
    const MetricsRow row{.step = 1, .epoch = 1, .loss = 0.1 + 0.2, .values = {{"lr", 1e-300}, {"grad_norm", INFINITY}}};
    const Json json = Json::parse(json_line(to_json(row)));
    QVERIFY(json.at("grad_norm").is_null());
    const MetricsRow back = parse_metrics_row(json_line(json));
    QVERIFY(back.loss == row.loss && back.find("lr") == 1e-300 && std::isnan(back.find("grad_norm").value()));
  }

  void aRepeatedKeyDoesNotHideAMissingOne() {
    for (const char* key : {"step", "epoch", "split", "loss"}) {
      Json row = to_json(MetricsRow{.step = 1, .epoch = 1, .loss = 2.5});
      row.erase(key);
      const std::string repeated = row.contains("step") ? "{\"step\":1," : "{\"epoch\":1,";
      VERIFY_CONTAINS(input_error_of([&] { parse_metrics_row(repeated + json_line(row).substr(1)); }),
                      "not a valid row");
    }
  }

  void aPartialLineIsReadOnceItIsComplete() {
    RunReader reader(run_);
    QVERIFY(!reader.poll().any);
    const std::string line = json_line(to_json(MetricsRow{.step = 1, .loss = 2.5})) + "\n";
    File file = File::append(run_ / run_files::kMetrics);
    file.write("not JSON\n{\"step\": \"of no row\"}\n" + line.substr(0, 20));
    reader.poll();
    QVERIFY(reader.train().empty());

    file.write(line.substr(20));
    QVERIFY(reader.poll().any);
    QCOMPARE(reader.train().at(0).loss, 2.5);
    QVERIFY(!reader.poll().any);
  }

  void aWriterTruncatesThePartialLineLeftByACrash() {
    scratch_->write("first/metrics.jsonl", "{\"step\":1}\n{\"st");
    JsonLinesWriter(run_ / run_files::kMetrics).append({{"step", 2}});
    QCOMPARE(read_file(run_ / run_files::kMetrics), "{\"step\":1}\n{\"step\":2}\n");
  }

  void theLastRowOfAStepWins() {
    JsonLinesWriter metrics(run_ / run_files::kMetrics);
    RunReader reader(run_);
    for (const int step : {1, 2, 3, 4}) {
      metrics.append(to_json(MetricsRow{.step = step, .loss = 1}));
      metrics.append(to_json(MetricsRow{.step = step, .split = Split::kValidation}));
    }
    reader.poll();
    metrics.append(to_json(MetricsRow{.step = 3, .loss = 9}));

    const RunReader::Change change = reader.poll();

    QCOMPARE(change.train_kept, 2U);
    QCOMPARE(change.validation_kept, 2U);
    QCOMPARE(reader.train().size(), 3U);
    QCOMPARE(reader.train().back().loss, 9.0);
  }

  void everyStepsGroupsAreFoundAmongLinesOfAnyLength() {
    std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
    std::map<std::int64_t, std::string> texts;
    File file = File::append(run_ / run_files::kGroups);
    for (std::int64_t step = 1; step <= 60; ++step) {
      if (random() % 5 == 0) file.write(std::string(random() % 900, '\0') + "\n");
      if (random() % 4 == 0) continue;
      texts[step] = std::string(std::size_t{1} << (random() % 15), 'a') + std::to_string(step);
      file.write(json_line(group_line(step, groups_saying(texts[step]))) + "\n");
    }
    file.write(json_line(group_line(61, groups_saying("no newline yet"))));

    for (std::int64_t step = 0; step <= 62; ++step) {
      if (texts.contains(step)) {
        QCOMPARE(read_step_groups(run_, step).at(0).completions.at(0).text, texts[step]);
      } else {
        VERIFY_CONTAINS(input_error_of([&] { read_step_groups(run_, step); }), "no completions at step");
      }
    }
  }

  void groupsGoBackWithAResumeAndKeepTheirRewardsNames() {
    Recipe recipe = read_run_recipe(run_);
    const auto log = [&](const std::string& reward, const Steps& steps, const std::string& text) {
      recipe.objective.rewards = {reward, "json"};
      write_run_recipe(recipe);
      RunWriter writer(run_);
      for (const std::int64_t step : steps) writer.append_groups(step, groups_saying(text));
      File::append(run_ / run_files::kGroups).write("{\"step\":9," + std::string(9000, ' '));
    };
    log("exact", {1, 2, 3, 4}, "first");
    log("number", {2}, "cut \xE4\xB8");
    log("number", {3}, "third");

    const CompletionGroup first = read_step_groups(run_, 1).at(0);
    QCOMPARE(json_line(group_line(1, {first})), json_line(group_line(1, groups_saying("first"))));
    QCOMPARE(first.score_names.at(0), "exact");
    QVERIFY(!first.is_tied());
    QCOMPARE(read_step_groups(run_, 2).at(0).score_names.at(0), "number");
    QCOMPARE(read_step_groups(run_, 2).at(0).completions.at(0).text, "cut \uFFFD");
    QCOMPARE(read_step_groups(run_, 3).at(0).completions.at(0).text, "third");
    VERIFY_CONTAINS(input_error_of([&] { read_step_groups(run_, 4); }), "no completions");
  }

  void referenceValuesReadBackBitForBitAroundDamage() {
    std::mt19937_64 random(2);  // NOLINT(bugprone-random-generator-seed)
    ReferenceValues values = {{0, -0.0}, {~std::uint64_t{0}, -5e-324}};
    while (values.size() < 500) values[random()] = -std::ldexp(static_cast<double>(random()), -55);
    RunWriter(run_).append_reference(values);
    File::append(run_ / run_files::kReference).write("{\"keys\":[\"zz\"],\"log_probs\":[1]}\n{}\n{\"keys\":[\"1");
    RunWriter(run_).append_reference({{3, -1.5}});
    values[3] = -1.5;

    const ReferenceValues read = read_reference_values(run_);
    QCOMPARE(read.size(), values.size());
    for (const auto& [key, value] : values) {
      QCOMPARE(std::bit_cast<std::uint64_t>(read.at(key)), std::bit_cast<std::uint64_t>(value));
    }
  }

  void aFullDiskOnlyDelaysGroupsAndReferenceValues() {
    RunWriter writer(run_);
    std::optional<ErrorInfo> error;
    {
      const FullDisk full(20);
      for (const std::int64_t step : {1, 2}) {
        writer.append_groups(step, groups_saying("kept"));
        writer.append_reference({{step, -2.0}});
      }
      error = writer.flush();
    }
    QVERIFY(error.has_value());
    QVERIFY(read_reference_values(run_).empty());

    writer.publish({.activity = "Saving"});
    QVERIFY((read_reference_values(run_) == ReferenceValues{{1, -2.0}, {2, -2.0}}));
    QVERIFY(!writer.flush());
    for (const std::int64_t step : {1, 2}) QCOMPARE(read_step_groups(run_, step).at(0).completions.at(0).text, "kept");
  }

  void aReplacedFileIsReadFromItsStart() {
    record_event(run_, "started", 0, {{"message", std::string(5000000, 'x')}});
    RunReader reader(run_);
    reader.poll();
    QCOMPARE(reader.events().size(), 1U);
    fs::remove(run_ / run_files::kEvents);
    record_event(run_, "resumed", 3);

    QCOMPARE(reader.poll().events_kept, 0U);
    QCOMPARE(reader.events().at(0).type, "resumed");
  }

  void aRunIsLiveOnlyWhileItsLockIsHeld() {
    {
      const RunLock lock(run_);
      write_status(run_, {.state = RunState::kPaused, .step = 5, .pids = {1234}});
      QCOMPARE(read_status(run_).state, RunState::kPaused);
      VERIFY_CONTAINS(input_error_of([&] { const RunLock second(run_); }), "Another process is training");
    }
    const RunStatus status = read_status(run_);
    QCOMPARE(status.state, RunState::kInterrupted);
    QCOMPARE(status.step, 5);
    QVERIFY(status.pids.empty());

    write_rank_failure(run_, {1, {ErrorKind::kOutOfMemory, "Out of memory."}});
    write_rank_failure(run_, {0, {.message = "Connection closed by peer."}});
    QCOMPARE(read_status(run_).state, RunState::kFailed);
    QCOMPARE(read_status(run_).error, "Out of memory.");
    QVERIFY(read_status(run_).error_kind == ErrorKind::kOutOfMemory);
  }

  void aStatusWithoutAnErrorKindStillReads() {
    scratch_->write("first/control/status.json", R"({"state": "failed", "step": 3, "error": "It broke."})");
    const RunStatus status = read_status(run_);
    QCOMPARE(status.error, "It broke.");
    QVERIFY(status.state == RunState::kFailed && status.error_kind == ErrorKind::kOther);
  }

  void commandsArriveInOrderAndReturnErrors() {
    const RunLock lock(run_);
    CommandInbox inbox(run_);
    SentCommand pause(run_, Command::kPause);
    SentCommand save(run_, Command::kSave);

    QCOMPARE(inbox.next(), Command::kPause);
    QVERIFY(!pause.done());
    inbox.acknowledge("");
    QVERIFY(pause.done());
    QCOMPARE(inbox.next(), Command::kSave);
    inbox.acknowledge("The disk is full.");
    QCOMPARE(error_of([&] { save.done(); }), "The disk is full.");
    QCOMPARE(inbox.next(), Command::kNone);
  }

  void stopIsDoneOnceTheProcessesAreGone() {
    std::optional<RunLock> lock(run_);
    CommandInbox inbox(run_);
    SentCommand stop(run_, Command::kStop);
    QCOMPARE(inbox.next(), Command::kStop);
    write_status(run_, {.state = RunState::kStopped});
    inbox.acknowledge("");
    QVERIFY(!stop.done());
    QVERIFY(is_live(read_status(run_).state));

    lock.reset();
    QVERIFY(stop.done());
    QCOMPARE(read_status(run_).state, RunState::kStopped);
  }

  void aCommandDoesNotSurviveARestart() {
    std::optional<RunLock> lock(run_);
    SentCommand stop(run_, Command::kStop);
    const fs::path request = fs::directory_iterator(run_ / run_files::kCommands)->path();
    const std::string content = read_file(request);
    lock.reset();
    VERIFY_CONTAINS(input_error_of([&] { send_command(run_, Command::kPause); }), "interrupted");

    lock.emplace(run_);
    // As a slow sender would, after the new start has cleared the folder.
    replace_file(request, content);
    QCOMPARE(CommandInbox(run_).next(), Command::kNone);
    VERIFY_CONTAINS(error_of([&] { stop.done(); }), "restarted");
  }

  void knownRunsAreListedNewestFirst() {
    const fs::path second = make_run("second");
    const fs::path removed = make_run("removed");
    for (const fs::path& run : {second, run_, removed, second}) remember_run(run);
    fs::remove_all(removed);
    QCOMPARE(known_runs(), (std::vector{second, run_}));

    forget_run(second);
    QCOMPARE(known_runs(), std::vector{run_});
    QVERIFY(is_run_folder(second));
  }

  void rotationOrdersByStepAndKeepsMilestones() {
    save(100, {.validation_loss = 2.0});
    save(200, {.ends_epoch = true});
    save(300, {.validation_loss = 1.0});
    save(400, {.ends_run = true});
    save(500, {.validation_loss = NAN});
    save(600, {.validation_loss = 1.5});
    fs::last_write_time(save(800).path, fs::file_time_type::clock::now() + std::chrono::hours(1));
    save(1000);

    QCOMPARE(steps(), (Steps{200, 300, 400, 800, 1000}));
    QCOMPARE(find_checkpoint(run_, "best", notices_).position.step, 300);
    QCOMPARE(find_checkpoint(run_, "epoch:1", notices_).position.step, 200);
    QCOMPARE(find_checkpoint(run_, "latest", notices_).path, run_ / "checkpoints/first_epoch_1_step_1000");
    VERIFY_CONTAINS(input_error_of([&] { find_checkpoint(run_, "step:100", notices_); }), "step:200 (epoch:1)");
    VERIFY_CONTAINS(input_error_of([&] { find_checkpoint(run_, "3", notices_); }), "latest, best, epoch:N");
  }

  void aLockedCheckpointSurvivesRotationAndDeletion() {
    save(1);
    std::optional<Checkpoint> claimed = find_checkpoint_unverified(run_, "latest");
    for (const int step : {2, 3, 4}) save(step);
    QCOMPARE(steps(), (Steps{1, 3, 4}));

    auto deletion = std::async(std::launch::async, [&] {
      return input_error_of([&] { delete_checkpoint(run_, find_checkpoint_unverified(run_, "step:1")); });
    });
    QCOMPARE(deletion.wait_for(std::chrono::milliseconds(200)), std::future_status::timeout);
    set_pinned(*claimed, true);
    claimed.reset();
    const auto refusal = deletion.get();
    VERIFY_CONTAINS(refusal, "is pinned");

    set_pinned(find_checkpoint_unverified(run_, "step:1"), false);
    Checkpoint listed = list_checkpoints(run_).front();
    save(5);
    QCOMPARE(steps(), (Steps{4, 5}));
    QVERIFY(!lock_checkpoint(listed));
  }

  void aStepSavedAgainKeepsItsPin() {
    set_pinned(save(1), true);
    for (const int step : {1, 2, 3}) save(step);
    QCOMPARE(steps(), (Steps{1, 2, 3}));
  }

  void onlyALossFarAboveItsStartIsDivergence_data() {
    QTest::addColumn<std::vector<double>>("losses");
    QTest::addColumn<bool>("diverged");
    using Losses = std::vector<double>;
    QTest::newRow("at once") << Losses{5.5, 7e6} << true;
    QTest::newRow("late") << Losses{2, 1.5, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 7e6} << true;
    QTest::newRow("collapsed") << Losses{1.2, 1.1, 9, 8, 7.5, 7, 7, 7} << true;
    QTest::newRow("creeping") << Losses{2, 3, 4.5, 7, 10, 15, 22} << true;
    QTest::newRow("not finite") << Losses{2, NAN, NAN, NAN} << true;
    QTest::newRow("one overflow") << Losses{2, 2, 2, 2, NAN} << false;
    QTest::newRow("a spike that passed") << Losses{2, 2, 500, 40, 3, 2, 2, 2, 2} << false;
    QTest::newRow("a hard last batch") << Losses{1, 0.5, 0.4, 0.3, 0.3, 9} << false;
    QTest::newRow("an easy first batch") << Losses{0.02, 2.5, 1.9, 2.8, 2.2, 2.6} << false;
  }

  void onlyALossFarAboveItsStartIsDivergence() {
    QFETCH(std::vector<double>, losses);
    QFETCH(bool, diverged);
    DivergenceDetector watch;
    for (std::int64_t step = 0; const double loss : losses) watch.record_step(++step, loss);
    QCOMPARE(watch.has_diverged(), diverged);
    watch.record_validation(std::ssize(losses), 12);
    QCOMPARE(watch.has_diverged(), diverged);
    watch.record_validation(std::ssize(losses), 7e6);
    QVERIFY(watch.has_diverged());
  }

  void laterStepsNeverPushOutANewSave() {
    for (const int step : {600, 700, 100}) save(step);
    QCOMPARE(steps(), (Steps{100, 600, 700}));
  }

  void savingAStepTwiceKeepsOneCheckpoint() {
    save(5, {.train_loss = 1.0});
    const Checkpoint second = save(5, {.train_loss = 2.0});
    QCOMPARE(std::distance(fs::directory_iterator(second.path.parent_path()), {}), 1);
    QCOMPARE(find_checkpoint(run_, "latest", notices_).train_loss, 2.0);

    // Where a crash between the two renames leaves it.
    fs::rename(second.path, second.path.string() + ".replaced");
    QCOMPARE(find_checkpoint(run_, "latest", notices_).position.step, 5);
  }

  void anUnfinishedSaveIsNeverListedOrPublished() {
    save(1);
    const fs::path draft = checkpoint_draft(run_, {.step = 2});
    const Checkpoint incomplete{.position = {.step = 2}, .files = {{"rank_1.safetensors", 4, ""}}};
    VERIFY_CONTAINS(error_of([&] { publish_checkpoint(run_, incomplete, {.keep = 1}); }), "rank_1.safetensors");
    QCOMPARE(steps(), Steps{1});

    remove_checkpoint_drafts(run_);
    QVERIFY(!fs::exists(draft));
    QCOMPARE(steps(), Steps{1});
  }

  void damagedCheckpointsAreSkippedWithANotice() {
    const fs::path whole = save(1, {.ends_epoch = true}).path;
    replace_file(save(2, {.ends_epoch = true}).path / "manifest.json", "{");
    replace_file(save(3).path / "weights", "WEIGHTS");
    fs::resize_file(save(4).path / "weights", 2);

    QCOMPARE(find_checkpoint(run_, "latest", notices_).path, whole);
    QCOMPARE(notices_.size(), 3U);
    VERIFY_CONTAINS(input_error_of([&] { find_checkpoint(run_, "step:3", notices_); }), "checksum");
    fs::remove(whole / "weights");
    VERIFY_CONTAINS(input_error_of([&] { latest_checkpoint(run_, notices_); }), "no intact checkpoint");
  }

  void aNewerFormatIsNotMistakenForDamage() {
    save(1);
    replace_file(save(2).path / "manifest.json", R"({"format": 2})");
    VERIFY_CONTAINS(input_error_of([&] { latest_checkpoint(run_, notices_); }), "format 2");
  }

 private:
  fs::path make_run(const std::string& name) {
    const Recipe recipe = parse_recipe("model.source: a/b\ndata.train: x\noutput: " + name, scratch_->path());
    write_run_recipe(recipe);
    return recipe.output;
  }

  Checkpoint save(std::int64_t step, Checkpoint checkpoint = {}) {
    checkpoint.position.step = step;
    const fs::path file = checkpoint_draft(run_, checkpoint.position) / "weights";
    replace_file(file, "weights");
    checkpoint.files = {{"weights", 7, hash_file(file)}};
    return publish_checkpoint(run_, checkpoint, {.keep = 2});
  }

  [[nodiscard]] Steps steps() const {
    Steps steps;
    for (const Checkpoint& checkpoint : list_checkpoints(run_)) steps.push_back(checkpoint.position.step);
    return steps;
  }

  std::unique_ptr<Scratch> scratch_;
  fs::path run_;
  std::vector<std::string> notices_;
};

TRAINYARD_TEST(RunFolderTest)

}  // namespace trainyard

#include "run_folder_test.moc"
