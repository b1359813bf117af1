#include "run/logging/run_writer.h"

#include <iostream>
#include <system_error>
#include <utility>

#include "run/checkpoints/resume_point.h"

namespace trainyard {
namespace {

/// Room on the disk that is given up when it fills, so that the run can still say so and take commands.
constexpr std::size_t kReserveBytes = 256U << 10U;

}  // namespace

void report_rank_failure(const fs::path& run, const RankFailure& failure) noexcept {
  try {
    if (holds_run(run)) write_rank_failure(run, failure);
  } catch (const std::exception& error) {
    // The supervisor falls back on the last line of this rank's log.
    std::cerr << error.what() << "\n" << failure.message << "\n";
  }
}

RunWriter::RunWriter(fs::path run)
    : run_(std::move(run)),
      metrics_(run_ / run_files::kMetrics),
      samples_(run_ / run_files::kSamples),
      events_(event_writer(run_)),
      stamps_(DataRecord::read(run_).stamps),
      inbox_(run_),
      tensorboard_(run_) {
  remove_checkpoint_drafts(run_);
}

RunWriter::~RunWriter() {
  std::error_code missing;
  fs::remove(run_ / run_files::kReserve, missing);
  tensorboard_.follow(/*is_last=*/true);
}

std::optional<Checkpoint> RunWriter::starting_point() {
  std::vector<std::string> notices;
  std::optional<Checkpoint> checkpoint = find_resume_point(run_, notices);
  for (const std::string& notice : notices) {
    record("notice", checkpoint ? checkpoint->position.step : 0, {{"message", notice}});
  }
  return checkpoint;
}

void RunWriter::attempt(const std::function<void()>& write) {
  try {
    write();
  } catch (const std::system_error& error) {
    if (!trouble_) trouble_ = std::string(error.what()) + ".";
    std::error_code missing;
    fs::remove(run_ / run_files::kReserve, missing);
    has_reserve_ = false;
  }
}

void RunWriter::append(const MetricsRow& row, const std::vector<SampleScore>& samples) {
  if (row.split == Split::kTrain) attempt([&] { samples_.append(sample_line(row.step, samples, stamps_)); });
  attempt([&] { metrics_.append(to_json(row)); });
  update_tensorboard();
}

void RunWriter::update_tensorboard() {
  // On a full disk it would take the room that the reserve has freed.
  if (!has_reserve_) return;
  if (const std::optional<std::string> failure = tensorboard_.follow())
    record("notice", step_, {{"message", *failure}});
}

void RunWriter::record(const std::string& type, std::int64_t step, const Json& details) {
  attempt([&] { events_.append(to_json(Event{type, seconds_now(), step, details})); });
}

void RunWriter::publish(const RunStatus& status) {
  wants_reserve_ = status.state != RunState::kPaused;
  step_ = status.step;
  unwritten_status_ = status;
  write_status_and_reply();
}

void RunWriter::acknowledge(const std::string& error) {
  unwritten_reply_ = error;
  write_status_and_reply();
}

void RunWriter::write_status_and_reply() {
  attempt([&] {
    if (unwritten_status_) write_status(run_, *unwritten_status_);
    unwritten_status_.reset();
    if (unwritten_reply_) inbox_.acknowledge(*unwritten_reply_);
    unwritten_reply_.reset();
  });
}

std::optional<std::string> RunWriter::catch_up() {
  if (!holds_run(run_)) throw FinalError("The run folder was moved or deleted while the run was live.");
  for (JsonLinesWriter* lines : {&metrics_, &samples_, &events_}) attempt([&] { lines->flush(); });
  write_status_and_reply();
  if (wants_reserve_ && !has_reserve_ && !trouble_) {
    attempt([&] {
      File::create(run_ / run_files::kReserve).write(std::string(kReserveBytes, ' '));
      has_reserve_ = true;
    });
  }
  update_tensorboard();
  return std::exchange(trouble_, std::nullopt);
}

Command RunWriter::next_command() {
  Command command = Command::kNone;
  // Until its reply is written, the last command is still the oldest.
  if (!unwritten_reply_) attempt([&] { command = inbox_.next(); });
  return command;
}

}  // namespace trainyard
