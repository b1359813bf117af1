#pragma once

#include <cstdint>
#include <exception>
#include <filesystem>
#include <string>
#include <vector>

#include "recipe/recipe.h"

namespace trainyard {

/// Counts the rows that met one fate, and remembers where the first few are.
class RowTally {
 public:
  void add(const std::filesystem::path& file, std::int64_t line);

  [[nodiscard]] std::int64_t count() const { return count_; }
  /// "a.jsonl:3, 7, b.jsonl:1 and 40 more"
  [[nodiscard]] std::string places() const;

 private:
  std::int64_t count_ = 0;
  std::string places_;
  std::filesystem::path last_file_;
};

/// The rows that did not become samples as they stood.
struct RowReport {
  RowTally cut;
  RowTally cut_before_labels;
  RowTally unlabelled;
  std::int64_t skipped = 0;
  std::vector<std::string> skip_reasons;  ///< Of the first few, each with its file and line.

  /// Counts a FileError if the policy is to skip, and throws anything else.
  void skip_or_throw(const std::exception_ptr& failure, BadRowPolicy policy);
  /// `noun` is what a row is here.
  [[nodiscard]] std::string skip_sentence(const std::string& noun) const;
  [[nodiscard]] std::vector<std::string> sentences(std::int64_t max_length) const;
};

}  // namespace trainyard
