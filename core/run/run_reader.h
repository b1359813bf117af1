#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <vector>

#include "run/records.h"
#include "run/run_folder.h"
#include "run/tails.h"

// Watching a run, live or ended. Nothing here writes to it or makes it wait.

namespace trainyard {

/// A run whose processes died without a last word is kInterrupted. One is live until its processes are gone, so any
/// other state means that it can be resumed at once. Throws InputError if `run` holds no run.
RunStatus read_status(const std::filesystem::path& run);

/// Gives `use` each whole line of metrics.jsonl or samples.jsonl with its step, without parsing the rest.
void for_each_step_line(const std::filesystem::path& file,
                        const std::function<void(std::int64_t, const std::string&)>& use);

std::vector<Event> read_events(const std::filesystem::path& run);

/// A run's metrics and events so far. Use one from one thread at a time.
class RunReader {
 public:
  /// What a poll() did. A view of train() keeps its first `train_kept` rows and appends the rest; likewise the others.
  struct Change {
    bool any = false;
    std::size_t train_kept = 0;
    std::size_t validation_kept = 0;
    std::size_t events_kept = 0;
  };

  /// Reads nothing yet. The folder need not exist yet.
  explicit RunReader(const std::filesystem::path& run);

  /// Before the first poll(), for a reader that wants only the rows to come, however long the run has been.
  void skip_past_metrics() { metrics_tail_.skip_to_end(); }

  /// Reads what was appended since the last call.
  Change poll();

  /// By rising step, one row a step: where a run went back after a crash, its newer rows replace the older ones.
  [[nodiscard]] const std::vector<MetricsRow>& train() const { return train_; }
  [[nodiscard]] const std::vector<MetricsRow>& validation() const { return validation_; }
  [[nodiscard]] const std::vector<Event>& events() const { return events_; }

 private:
  void add(const MetricsRow& row, Change& change);

  MetricsTail metrics_tail_;
  JsonLinesTail events_tail_;
  std::vector<MetricsRow> train_;
  std::vector<MetricsRow> validation_;
  std::vector<Event> events_;
};

}  // namespace trainyard
