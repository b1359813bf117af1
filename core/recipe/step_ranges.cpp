#include "recipe/step_ranges.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "base/error.h"

namespace trainyard {
namespace {

/// Returns 0 unless `text` is an integer.
std::int64_t parse_step(std::string_view text) {
  std::int64_t step = 0;
  return std::from_chars(text.begin(), text.end(), step).ptr == text.end() ? step : 0;
}

}  // namespace

StepRanges::StepRanges(const std::vector<std::string>& words) {
  for (const std::string_view word : words) {
    const std::size_t dash = word.find('-');
    const std::int64_t first = parse_step(word.substr(0, dash));
    const std::int64_t last = dash == std::string_view::npos ? first : parse_step(word.substr(dash + 1));
    if (first < 1 || last < first) {
      throw SettingError("data.skip_steps",
                         fmt::format("Expected a step or a range such as 120-130, but found \"{}\".", word));
    }
    ranges_.emplace_back(first, last);
  }
}

bool StepRanges::contains(std::int64_t step) const {
  return std::ranges::any_of(ranges_, [&](const auto& range) { return range.first <= step && step <= range.second; });
}

}  // namespace trainyard
