#pragma once

#include <chrono>
#include <functional>
#include <span>
#include <string>
#include <vector>

// Scorers, which compare a model's answers with their references.

namespace trainyard {

struct ScorerInput {
  std::string prompt;
  std::string reference;
  std::string prediction;
};

struct ScorerOptions {
  /// A program that prints no score for this long is ended.
  std::chrono::seconds timeout{600};
  /// Optional. Called often while a program runs. It may throw, which ends the program.
  std::function<void()> on_tick;
};

class Scorer {
 public:
  /// `name` is exact, contains, number, json, rouge_l, regex:PATTERN or command:PROGRAM. Starts no program. Throws
  /// InputError for an unknown name, an invalid pattern, or a program that is missing or not executable.
  explicit Scorer(std::string name);

  [[nodiscard]] const std::string& name() const { return name_; }
  /// Whether its score means nothing for a row without a reference.
  [[nodiscard]] bool needs_reference() const;

  /// Returns one finite score per answer. Higher is better. Throws InputError, which names the scorer, if it fails.
  [[nodiscard]] std::vector<double> score(std::span<const ScorerInput> answers,
                                          const ScorerOptions& options = {}) const;

 private:
  std::string name_;
};

/// Returns the scorers that suit these references, the most telling one first. A handful of references cannot show that
/// long texts are labels, so pass some of the training data's too.
std::vector<std::string> default_scorers(std::span<const std::string> references);

}  // namespace trainyard
