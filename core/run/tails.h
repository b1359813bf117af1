#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "run/records.h"

// Follows a run's files as they grow. A line is returned only once it is complete. A missing file has no lines.

namespace trainyard {

/// Follows a text file, like `tail -f`.
class LinesTail {
 public:
  struct Lines {
    bool restarted = false;  ///< The file was replaced or truncated, and `text` starts from its first line again.
    std::string text;
  };

  explicit LinesTail(std::filesystem::path file) : file_(std::move(file)) {}

  /// Returns a block of the complete lines that were added since the last call. Call it until it returns none.
  Lines read();

  /// Skips everything that the file holds now.
  void skip_to_end();

 private:
  std::filesystem::path file_;
  std::int64_t offset_ = 0;
  std::uint64_t inode_ = 0;
};

/// Follows a JSON Lines file, and skips damaged lines.
class JsonLinesTail {
 public:
  struct Lines {
    bool restarted = false;
    std::vector<Json> values;
  };

  explicit JsonLinesTail(std::filesystem::path file) : tail_(std::move(file)) {}

  /// As LinesTail::read().
  Lines read();

 private:
  LinesTail tail_;
};

/// Follows metrics.jsonl. The file may have millions of rows, so simdjson parses it, on all cores.
class MetricsTail {
 public:
  explicit MetricsTail(const std::filesystem::path& run);

  /// Calls `use` with each new row, after calling `restart` if the file was replaced. Returns false if nothing is new.
  bool read(const std::function<void()>& restart, const std::function<void(const MetricsRow&)>& use);
  void skip_to_end() { tail_.skip_to_end(); }

  /// How many lines were skipped because they are not valid rows.
  [[nodiscard]] std::int64_t damaged_lines() const { return damaged_lines_; }

 private:
  LinesTail tail_;
  std::int64_t damaged_lines_ = 0;
};

/// Throws InputError unless `line` is a row of metrics.jsonl.
MetricsRow parse_metrics_row(std::string line);

/// Adds the new lines of events.jsonl to `events`, or replaces them. Returns how many of the earlier events were kept.
std::size_t read_new_events(JsonLinesTail& tail, std::vector<Event>& events);

}  // namespace trainyard
