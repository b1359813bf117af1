// The names and formats of scores. headline.cpp has the sentences.

#include "verdict/words.h"

#include <fmt/format.h>

#include <array>
#include <cmath>
#include <filesystem>

#include "metrics/metrics.h"
#include "scoring/one_line.h"

namespace trainyard {
namespace {

constexpr std::string_view kRegex = "regex:";
constexpr std::string_view kCommand = "command:";

bool is_percent(const std::string& name) {
  return name == "prefers_chosen" || metric_info(name).format == MetricFormat::kPercent;
}

/// Without a unit.
std::string format_number(const std::string& name, double value, bool is_signed) {
  if (is_percent(name)) value *= 100;
  const int decimals = is_percent(name) ? 1 : name == "perplexity" || std::abs(value) >= 100 ? 2 : 4;
  const std::string digits = std::abs(value) >= 1e5 ? fmt::format("{:.2e}", std::abs(value))
                                                    : fmt::format("{:.{}f}", std::abs(value), decimals);
  return (value < 0 ? "-" : is_signed && value > 0 ? "+" : "") + digits;
}

}  // namespace

std::string display_name(const std::string& name) {
  std::string_view rest = name;
  if (name.starts_with('/') || name.starts_with('.') || name.starts_with('~')) {
    while (rest.size() > 1 && rest.ends_with('/')) rest.remove_suffix(1);
    rest.remove_prefix(rest.rfind('/') + 1);
  }
  return one_line(rest, 80);
}

std::string score_title(const std::string& name) {
  if (name == "perplexity") return "Perplexity";
  if (name == "prefers_chosen") return "Prefers chosen";
  if (name == "chosen_loss") return "Loss on chosen";
  if (name == "rejected_loss") return "Loss on rejected";
  if (name.starts_with(kRegex)) return "Pattern " + one_line(name.substr(kRegex.size()), 40);
  if (name.starts_with(kCommand)) {
    return "Score of " + one_line(std::filesystem::path(name.substr(kCommand.size())).filename().string(), 40);
  }
  return one_line(metric_info(name).title, 40);
}

std::string format_score(const std::string& name, double value) {
  if (!std::isfinite(value)) return "not finite";
  return format_number(name, value, false) + (is_percent(name) ? "%" : "");
}

std::string format_difference(const std::string& name, double value) {
  if (!std::isfinite(value)) return "not finite";
  return format_number(name, value, true) + (is_percent(name) ? " points" : "");
}

std::string format_interval(const std::string& name, const Estimate& estimate, bool is_difference) {
  if (!std::isfinite(estimate.low) || !std::isfinite(estimate.high)) return "unknown";
  const auto format = [&](double value) {
    return is_difference ? format_number(name, value, true) : format_score(name, value);
  };
  return format(estimate.low) + " to " + format(estimate.high);
}

std::string change_title(const ScoreSummary& score) {
  if (!score.difference) return "";
  if (score.change != Change::kWithinNoise) return score.change == Change::kBetter ? "Better" : "Worse";
  if (!std::isfinite(score.difference->value)) return "Unknown";
  return score.rows < kMinRowsToTell ? "Too few rows" : "Within the noise";
}

std::string outcome_title(Outcome outcome) {
  constexpr std::array kTitles = {"Fixed", "Broken",   "Still wrong", "Still right", "Right",
                                  "Wrong", "Improved", "Worsened",    "Unchanged",   ""};
  return kTitles.at(static_cast<std::size_t>(outcome));
}

}  // namespace trainyard
