#include "base/format.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>
#include <vector>

namespace trainyard {
namespace {

std::string in_thousands(double value, const std::array<std::string_view, 5>& units) {
  std::size_t unit = 0;
  for (; value >= 999.5 && unit + 1 < units.size(); ++unit) value /= 1000;
  return fmt::format("{:.{}f}{}", value, unit > 0 && value < 99.95 ? 1 : 0, units.at(unit));
}

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      const std::size_t best = std::min({row[i] + 1, row[i - 1] + 1, diagonal + (letter == to[i - 1] ? 0 : 1)});
      diagonal = std::exchange(row[i], best);
    }
  }
  return row.back();
}

}  // namespace

std::string describe_bytes(std::int64_t bytes) {
  return in_thousands(static_cast<double>(bytes), {" B", " kB", " MB", " GB", " TB"});
}

std::string describe_count(double count) { return in_thousands(count, {"", "k", "M", "B", "T"}); }

std::string describe_duration(double seconds) {
  if (seconds < 59.5) return fmt::format("{} s", std::llround(seconds));
  const auto minutes = std::llround(seconds / 60);
  if (minutes < 60) return fmt::format("{} min", minutes);
  return fmt::format("{} h {:02} min", minutes / 60, minutes % 60);
}

std::string shell_quote(const std::string& word) {
  if (!word.empty() && word.find_first_of(" \t\n'\"\\$`&|;<>()*?[]{}!#~") == std::string::npos) return word;
  std::string quoted = "'";
  for (const char letter : word) quoted += letter == '\'' ? "'\\''" : std::string(1, letter);
  return quoted + "'";
}

std::optional<std::string> closest_match(std::string_view word, std::span<const std::string> candidates) {
  std::optional<std::string> nearest;
  std::size_t bound = std::max<std::size_t>(2, word.size() / 3) + 1;
  for (const std::string& candidate : candidates) {
    if (const std::size_t distance = edit_distance(word, candidate); distance < bound) {
      nearest = candidate;
      bound = distance;
    }
  }
  return nearest;
}

}  // namespace trainyard
