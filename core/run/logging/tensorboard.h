#pragma once

#include <chrono>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>

namespace trainyard {

/// Keeps one event file in RUN/tensorboard that shows what metrics.jsonl and the answers in events.jsonl hold. It is
/// derived from those alone, and made anew at each start and wherever the run goes back, so each curve is one line.
class TensorBoardMirror {
 public:
  explicit TensorBoardMirror(std::filesystem::path run);
  TensorBoardMirror(const TensorBoardMirror&) = delete;
  TensorBoardMirror& operator=(const TensorBoardMirror&) = delete;
  ~TensorBoardMirror();

  /// Takes in the lines that are new. Never throws: it returns why it failed, the first time that it does, and tries
  /// again a minute later or when `is_last`.
  std::optional<std::string> follow(bool is_last = false);

 private:
  class Edition;

  std::filesystem::path run_;
  std::unique_ptr<Edition> edition_;
  std::optional<std::chrono::steady_clock::time_point> retry_at_;
};

}  // namespace trainyard
