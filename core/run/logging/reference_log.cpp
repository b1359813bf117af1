#include "run/logging/reference_log.h"

#include <fmt/format.h>

#include <charconv>
#include <map>

#include "run/run_folder.h"
#include "run/tails.h"

namespace trainyard {
namespace {

/// Returns nothing for a damaged line.
ReferenceValues values_from(const Json& line) try {
  const auto keys = line.at("keys").get<std::vector<std::string>>();
  const auto log_probs = line.at("log_probs").get<std::vector<double>>();
  if (keys.size() != log_probs.size()) return {};
  ReferenceValues values;
  for (std::size_t i = 0; const std::string_view text : keys) {
    std::uint64_t key = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), key, 16);
    if (error != std::errc() || end != text.end()) return {};
    values.emplace(key, log_probs[i++]);
  }
  return values;
} catch (const Json::exception&) {
  return {};
}

}  // namespace

Json reference_line(const ReferenceValues& values) {
  // The keys are text, since many JSON readers round a 64-bit integer.
  Json keys = Json::array();
  Json log_probs = Json::array();
  for (const auto& [key, log_prob] : std::map<std::uint64_t, double>(values.begin(), values.end())) {
    keys.push_back(fmt::format("{:016x}", key));
    log_probs.push_back(log_prob);
  }
  return {{"keys", std::move(keys)}, {"log_probs", std::move(log_probs)}};
}

ReferenceValues read_reference_values(const std::filesystem::path& run) {
  ReferenceValues values;
  JsonLinesTail tail(run / run_files::kReference);
  for (auto lines = tail.read(); !lines.values.empty(); lines = tail.read()) {
    for (const Json& line : lines.values) values.merge(values_from(line));
  }
  return values;
}

}  // namespace trainyard
