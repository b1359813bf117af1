#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "text/token.h"

namespace trainyard {

/// Named numbers that an objective reads. A column has one value per sequence, unless its name says otherwise.
using Columns = std::map<std::string, std::vector<double>>;

/// 1 for a reply rated good, and 0 for one rated bad. The data supplies it.
inline constexpr const char* kLabelColumn = "label";

/// A text sample as an objective sees it: one sequence, or a pair's chosen and rejected sequences. A micro-batch holds
/// whole examples.
struct Example {
  std::int64_t index = 0;  ///< In the dataset.
  std::vector<LabelledTokens> sequences;
  Columns columns;

  [[nodiscard]] std::int64_t tokens() const;
  [[nodiscard]] std::int64_t supervised_tokens() const;
};

/// The tokens that have a label. The first token is never predicted.
std::int64_t count_targets(const LabelledTokens& sequence);
/// The tokens before the first label.
std::int64_t prompt_length(const LabelledTokens& sequence);

}  // namespace trainyard
