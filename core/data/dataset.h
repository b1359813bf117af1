#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "base/progress.h"
#include "recipe/recipe.h"
#include "text/text_format.h"

namespace trainyard {

enum class Split : std::uint8_t { kTrain, kValidation };

/// Tokenised samples in file order. Cheap to copy, and safe to read from several threads.
class Dataset {
 public:
  /// Reads and checks every row. Each sample has at most data.max_length tokens and at least one supervised token after
  /// its first. Throws InputError, also when no sample is left.
  static Dataset load(const Recipe& recipe, Split split, const TextFormat& format, const ProgressSink& progress);

  [[nodiscard]] std::int64_t size() const;
  [[nodiscard]] LabelledTokens sample(std::int64_t index) const;
  [[nodiscard]] std::int64_t length(std::int64_t index) const;
  /// Labels after the shift: the first token is never predicted.
  [[nodiscard]] std::int64_t supervised_tokens(std::int64_t index) const;

  [[nodiscard]] std::int64_t total_tokens() const;
  [[nodiscard]] std::int64_t longest() const;
  /// The largest token id in any sample, to hold ready `input_ids` to the model's vocabulary.
  [[nodiscard]] Token largest_token() const;
  /// Changes when any sample's ids or labels do.
  [[nodiscard]] std::string fingerprint() const;
  /// Sentences for the user on rows that were cut, dropped or skipped, with files and lines.
  [[nodiscard]] std::vector<std::string> notices() const;

 private:
  struct Contents;
  std::shared_ptr<const Contents> contents_;
};

}  // namespace trainyard
