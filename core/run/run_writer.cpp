#include "run/run_writer.h"

#include <iostream>

#include "run/control.h"
#include "run/journal.h"

namespace trainyard {

struct RunWriter::Files {
  fs::path run;
  JsonLinesWriter metrics{run / run_files::kMetrics};
  JsonLinesWriter events{run / run_files::kEvents};
  CommandInbox inbox{run};
};

void report_rank_failure(const fs::path& run, int rank, const std::string& message) noexcept {
  try {
    if (holds_run(run)) write_rank_failure(run, rank, message);
  } catch (const std::exception& error) {
    // The supervisor falls back on the last line of this rank's log.
    std::cerr << error.what() << "\n" << message << "\n";
  }
}

RunWriter::RunWriter(const fs::path& run) : files_(new Files{.run = run}) { remove_checkpoint_drafts(files_->run); }

RunWriter::~RunWriter() = default;

std::optional<Checkpoint> RunWriter::starting_point() {
  std::vector<std::string> notices;
  std::optional<Checkpoint> checkpoint = latest_checkpoint(files_->run, notices);
  for (const std::string& notice : notices) {
    record("notice", checkpoint ? checkpoint->position.step : 0, {{"message", notice}});
  }
  return checkpoint;
}

void RunWriter::append(const MetricsRow& row) { files_->metrics.append(to_json(row)); }

void RunWriter::record(const std::string& type, std::int64_t step, const Json& details) {
  files_->events.append(to_json(Event{type, seconds_now(), step, details}));
}

void RunWriter::publish(const RunStatus& status) { write_status(files_->run, status); }

Command RunWriter::next_command() { return files_->inbox.next(); }

void RunWriter::acknowledge(const std::string& error) { files_->inbox.acknowledge(error); }

}  // namespace trainyard
