#include "run/logging/run_writer.h"

#include <iostream>
#include <system_error>
#include <utility>

#include "run/checkpoints/publish.h"
#include "run/checkpoints/resume_point.h"

namespace trainyard {
namespace {

/// Disk space that is released when the disk fills, so that the run can still report the error and take commands.
constexpr std::size_t kReserveBytes = 256U << 10U;

}  // namespace

void report_rank_failure(const fs::path& run, const RankFailure& failure) noexcept {
  try {
    if (is_run_folder(run)) write_rank_failure(run, failure);
  } catch (const std::exception& error) {
    // The supervisor falls back on the last line of this rank's log.
    std::cerr << error.what() << "\n" << failure.error.message << "\n";
  }
}

void RunWriter::OptionalLog::append(Json line) {
  waiting_.push_back(std::move(line));
  flush();
}

void RunWriter::OptionalLog::flush() {
  if (!writer_ && waiting_.empty()) return;
  if (!writer_) writer_.emplace(file_);
  writer_->flush();
  while (!waiting_.empty()) {
    // The writer keeps a line that it cannot write.
    const Json line = std::move(waiting_.front());
    waiting_.pop_front();
    writer_->append(line);
  }
}

RunWriter::RunWriter(fs::path run)
    : run_(std::move(run)),
      metrics_(run_ / run_files::kMetrics),
      samples_(run_ / run_files::kSamples),
      events_(event_writer(run_)),
      groups_(run_ / run_files::kGroups),
      reference_(run_ / run_files::kReference),
      stamps_(DataRecord::read(run_).stamps),
      inbox_(run_),
      tensorboard_(run_) {
  remove_checkpoint_drafts(run_);
}

RunWriter::~RunWriter() {
  std::error_code missing;
  fs::remove(run_ / run_files::kReserve, missing);
  tensorboard_.update(/*is_last=*/true);
}

std::optional<Checkpoint> RunWriter::starting_point() {
  std::vector<std::string> notices;
  std::optional<Checkpoint> checkpoint = find_resume_point(run_, notices);
  for (const std::string& notice : notices) {
    record("notice", checkpoint ? checkpoint->position.step : 0, {{"message", notice}});
  }
  return checkpoint;
}

void RunWriter::try_write(const std::function<void()>& write) {
  try {
    write();
  } catch (const std::system_error& error) {
    if (!write_error_) write_error_ = ErrorInfo{error_info(error).kind, std::string(error.what()) + "."};
    std::error_code missing;
    fs::remove(run_ / run_files::kReserve, missing);
    has_reserve_ = false;
  }
}

void RunWriter::append(const MetricsRow& row, const std::vector<SampleScore>& samples) {
  // A step that is now skipped replaces its earlier groups too.
  if (row.skipped && !score_names_) try_write([&] { rewind_groups(run_, row.step); });
  if (row.split == Split::kTrain) try_write([&] { samples_.append(sample_line(row.step, samples, stamps_)); });
  try_write([&] { metrics_.append(to_json(row)); });
  update_tensorboard();
}

void RunWriter::append_groups(std::int64_t step, const std::vector<CompletionGroup>& groups) {
  if (!score_names_) {
    score_names_ = read_run_recipe(run_).objective.rewards;
    try_write([&] { rewind_groups(run_, step); });
  }
  try_write([&] { groups_.append(group_line(step, groups, *score_names_)); });
}

void RunWriter::append_reference(const ReferenceValues& values) {
  if (!values.empty()) try_write([&] { reference_.append(reference_line(values)); });
}

void RunWriter::update_tensorboard() {
  // On a full disk, TensorBoard's file would take the space that the reserve has freed.
  if (!has_reserve_) return;
  if (const std::optional<std::string> failure = tensorboard_.update())
    record("notice", step_, {{"message", *failure}});
}

void RunWriter::record(const std::string& type, std::int64_t step, const Json& details) {
  try_write([&] { events_.append(to_json(Event{type, seconds_now(), step, details})); });
}

void RunWriter::publish(const RunStatus& status) {
  wants_reserve_ = status.state != RunState::kPaused;
  step_ = status.step;
  unwritten_status_ = status;
  // Every save begins with a status, and publish_checkpoint() syncs the file.
  try_write([&] { reference_.flush(); });
  write_status_and_reply();
}

void RunWriter::acknowledge(const std::string& error) {
  unwritten_reply_ = error;
  write_status_and_reply();
}

void RunWriter::write_status_and_reply() {
  try_write([&] {
    if (unwritten_status_) write_status(run_, *unwritten_status_);
    unwritten_status_.reset();
    if (unwritten_reply_) inbox_.acknowledge(*unwritten_reply_);
    unwritten_reply_.reset();
  });
}

std::optional<ErrorInfo> RunWriter::flush() {
  if (!is_run_folder(run_)) throw FinalError("The run folder was moved or deleted while the run was live.");
  for (JsonLinesWriter* lines : {&metrics_, &samples_, &events_}) try_write([&] { lines->flush(); });
  for (OptionalLog* log : {&groups_, &reference_}) try_write([&] { log->flush(); });
  write_status_and_reply();
  if (wants_reserve_ && !has_reserve_ && !write_error_) {
    try_write([&] {
      File::create(run_ / run_files::kReserve).write(std::string(kReserveBytes, ' '));
      has_reserve_ = true;
    });
  }
  update_tensorboard();
  return std::exchange(write_error_, std::nullopt);
}

Command RunWriter::next_command() {
  Command command = Command::kNone;
  // Until its reply is written, the last command is still the oldest.
  if (!unwritten_reply_) try_write([&] { command = inbox_.next(); });
  return command;
}

}  // namespace trainyard
