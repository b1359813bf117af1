#pragma once

#include <optional>
#include <string>

#include "arguments.h"
#include "base/files.h"
#include "terminal/progress_line.h"

namespace trainyard::engine {

/// Where `predict` writes its lines: standard output, or the file of --out. That file appears only when it is complete.
/// Until then the lines are in NAME.partial, which is kept if the command fails.
class PredictOutput {
 public:
  /// Throws InputError if writing would fail or would destroy a file. Creates nothing.
  PredictOutput(const Arguments& arguments, ProgressLine& line);
  PredictOutput(const PredictOutput&) = delete;
  PredictOutput& operator=(const PredictOutput&) = delete;
  ~PredictOutput();

  void open();
  /// Writes the line and a newline. If that fails, a file keeps only whole lines.
  void write_line(std::string line);
  void finish();

  [[nodiscard]] std::int64_t lines() const { return lines_; }
  /// Returns a sentence that says where the lines of an unfinished command are, or "" if there are none.
  [[nodiscard]] std::string describe_kept() const;

 private:
  void require_replaceable(const fs::path& path) const;

  ProgressLine& progress_;
  fs::path input_;
  bool overwrites_;
  fs::path path_;     ///< Empty for standard output.
  fs::path partial_;  ///< Empty for a stream, such as a pipe.
  std::optional<File> file_;
  std::int64_t lines_ = 0;
  std::int64_t bytes_ = 0;
};

}  // namespace trainyard::engine
