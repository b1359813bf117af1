#include "metrics/time_use.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <numeric>
#include <vector>

namespace trainyard {
namespace {

constexpr auto kPhaseNames = std::to_array<std::string_view>(
    {"data", "generation", "forward", "loss", "backward", "waiting", "optimizer", "validation", "saving", "idle"});

double number_at(const Json& json, const std::string& key) {
  return json.contains(key) && json[key].is_number() ? json[key].get<double>() : 0;
}

}  // namespace

double TimeUse::total_seconds() const { return std::reduce(seconds.begin(), seconds.end()); }

double TimeUse::mfu() const {
  const double in_steps = std::reduce(seconds.begin(), seconds.begin() + static_cast<int>(Phase::kValidation));
  return in_steps * peak_flops > 0 ? flop_count / in_steps / peak_flops : 0;
}

std::string to_string(Phase phase) { return std::string(kPhaseNames.at(static_cast<std::size_t>(phase))); }

Json to_json(const TimeUse& use) {
  Json seconds;
  for (std::size_t i = 0; i < use.seconds.size(); ++i) seconds[to_string(static_cast<Phase>(i))] = use.seconds.at(i);
  // Only GRPO has this phase.
  if (const std::string generation = to_string(Phase::kGeneration); seconds[generation] == 0) seconds.erase(generation);
  return {{"seconds", seconds},
          {"operations", use.flop_count},
          {"matrix_rate", use.peak_flops},
          {"matrix_share", use.mfu()}};
}

TimeUse time_use_from(const Json& json) {
  TimeUse use{.flop_count = number_at(json, "operations"), .peak_flops = number_at(json, "matrix_rate")};
  for (std::size_t i = 0; i < use.seconds.size() && json.contains("seconds"); ++i) {
    use.seconds.at(i) = number_at(json["seconds"], to_string(static_cast<Phase>(i)));
  }
  return use;
}

std::string describe_phases(const TimeUse& use) {
  std::vector<std::pair<double, std::string_view>> shares;
  for (std::size_t i = 0; i < use.seconds.size(); ++i) {
    const double percent = 100 * use.seconds.at(i) / use.total_seconds();
    if (percent > 0.5) shares.emplace_back(percent, kPhaseNames.at(i));
  }
  std::ranges::sort(shares, std::greater());
  std::string text;
  for (const auto& [percent, name] : shares)
    text += fmt::format("{}{} {:.0f}%", text.empty() ? "" : ", ", name, percent);
  return text;
}

std::string describe_mfu(const TimeUse& use) {
  // MFU exceeds 100% only if other programs slowed down the measurement of the peak.
  if (use.peak_flops == 0 || use.mfu() > 1) return "an unknown MFU";
  const bool is_large = use.peak_flops >= 1e13;
  return fmt::format("{:.0f}% MFU (of {:.0f} {}FLOP/s)", 100 * use.mfu(), use.peak_flops / (is_large ? 1e12 : 1e9),
                     is_large ? "T" : "G");
}

}  // namespace trainyard
