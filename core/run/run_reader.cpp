#include "run/run_reader.h"

#include <sys/stat.h>

#include <algorithm>
#include <charconv>
#include <fstream>

#include "base/files.h"
#include "run/journal.h"
#include "run/run_lock.h"

namespace trainyard {
namespace {

constexpr std::int64_t kBlockBytes = 4'000'000;

/// The whole lines from `offset` on: about a block of them, and more only if one line is longer than that.
std::string whole_lines(const File& file, std::int64_t offset) {
  const std::int64_t available = std::max<std::int64_t>(file.size() - offset, 0);
  for (std::int64_t bytes = kBlockBytes;; bytes *= 2) {
    std::string text(std::min(bytes, available), '\0');
    file.read_at(offset, std::as_writable_bytes(std::span(text)));
    text.resize(text.rfind('\n') + 1);
    if (!text.empty() || bytes >= available) return text;
  }
}

/// Calls `use` for each line that the tail has, passing over those that are JSON but not the expected record.
template <typename Restart, typename Use>
bool drain(JsonLinesTail& tail, Restart restart, Use use) {
  for (bool any = false;; any = true) {
    const JsonLinesTail::Lines lines = tail.read();
    if (lines.restarted) restart();
    if (lines.values.empty()) return any || lines.restarted;
    for (const Json& line : lines.values) {
      try {
        use(line);
      } catch (const Json::exception&) {
        continue;
      }
    }
  }
}

void drop_from_step(std::vector<MetricsRow>& rows, std::int64_t step, std::size_t& kept) {
  while (!rows.empty() && rows.back().step >= step) rows.pop_back();
  kept = std::min(kept, rows.size());
}

}  // namespace

RunStatus read_status(const fs::path& run) {
  require_run(run);
  // A look on each side of the read: a run that ends or starts in between is not taken for dead.
  const bool was_locked = is_locked(run);
  RunStatus status = written_status(run);
  if (is_locked(run) || (was_locked && is_live(status.state))) {
    status.stopped_by_signal = false;
    if (status.state == RunState::kQueued) {
      status.state = RunState::kStarting;
    } else if (!is_live(status.state)) {
      status.state = RunState::kRunning;
      status.activity = "Ending";
    }
    return status;
  }
  if (is_live(status.state)) {
    // Under another launcher there is no supervisor to turn a rank's report into a status.
    const std::vector<RankFailure> failures = read_rank_failures(run);
    status.state = failures.empty() ? RunState::kInterrupted : RunState::kFailed;
    if (!failures.empty()) status.error = failures.front().message;
  }
  status.activity.clear();
  status.pids.clear();
  status.hosts.clear();
  return status;
}

void for_each_step_line(const fs::path& file, const std::function<void(std::int64_t, const std::string&)>& use) {
  constexpr std::string_view kOpening = R"({"step":)";
  std::ifstream stream(file);
  for (std::string line; std::getline(stream, line) && !stream.eof();) {
    if (!line.starts_with(kOpening)) continue;
    const std::string_view rest = std::string_view(line).substr(kOpening.size());
    if (std::int64_t step = 0; std::from_chars(rest.begin(), rest.end(), step).ec == std::errc()) use(step, line);
  }
}

void JsonLinesTail::skip_to_end() {
  struct stat facts{};
  if (::stat(file_.c_str(), &facts) != 0) return;
  inode_ = facts.st_ino;
  offset_ = whole_lines_bytes(File::open(file_));
}

JsonLinesTail::Lines JsonLinesTail::read() {
  struct stat facts{};
  const bool exists = ::stat(file_.c_str(), &facts) == 0;
  Lines lines{.restarted = offset_ > 0 && (facts.st_ino != inode_ || facts.st_size < offset_)};
  if (lines.restarted) offset_ = 0;
  inode_ = facts.st_ino;
  if (!exists || facts.st_size == offset_) return lines;

  const File file = File::open(file_);
  while (lines.values.empty()) {
    const std::string text = whole_lines(file, offset_);
    if (text.empty()) break;
    offset_ += std::ssize(text);
    for (std::string_view rest = text; !rest.empty(); rest.remove_prefix(rest.find('\n') + 1)) {
      Json value = Json::parse(rest.substr(0, rest.find('\n')), nullptr, false);
      if (value.is_object()) lines.values.push_back(std::move(value));
    }
  }
  return lines;
}

RunReader::RunReader(const fs::path& run)
    : metrics_tail_(run / run_files::kMetrics), events_tail_(run / run_files::kEvents) {}

RunReader::Change RunReader::poll() {
  Change change{.train_kept = train_.size(), .validation_kept = validation_.size(), .events_kept = events_.size()};
  // Events first, so that a reader who sees a run's last event has its last metrics too.
  poll_events(change);
  poll_metrics(change);
  return change;
}

void RunReader::poll_metrics(Change& change) {
  const auto restart = [&] {
    drop_from_step(train_, 0, change.train_kept);
    drop_from_step(validation_, 0, change.validation_kept);
  };
  if (drain(metrics_tail_, restart, [&](const Json& line) { add(metrics_row_from(line), change); })) change.any = true;
}

void RunReader::poll_events(Change& change) {
  const auto restart = [&] {
    events_.clear();
    change.events_kept = 0;
  };
  if (drain(events_tail_, restart, [&](const Json& line) { events_.push_back(event_from(line)); })) change.any = true;
}

void RunReader::add(const MetricsRow& row, Change& change) {
  drop_from_step(validation_, row.step, change.validation_kept);
  if (row.split == Split::kTrain) drop_from_step(train_, row.step, change.train_kept);
  (row.split == Split::kTrain ? train_ : validation_).push_back(row);
}

}  // namespace trainyard
