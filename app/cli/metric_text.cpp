#include "metric_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

namespace trainyard::cli {
namespace {

/// Keeps the case of an acronym, and of a scorer's pattern or path.
std::string in_sentence(std::string_view title) {
  std::string text(title);
  const auto letter = [&](std::size_t at) { return static_cast<unsigned char>(text[at]); };
  if (text.size() > 1 && std::islower(letter(1)) != 0) text[0] = static_cast<char>(std::tolower(letter(0)));
  return text;
}

}  // namespace

std::vector<NamedValue> key_metrics(const MetricsRow& row) {
  std::vector<NamedValue> values;
  if (!row.find("reward")) values.push_back({"loss", row.loss});
  for (const char* name : {"reward", "reward_accuracy", "reward_margin", "teacher_kl"}) {
    if (const std::optional<double> value = row.find(name)) values.push_back({name, *value});
  }
  return values;
}

std::vector<NamedValue> quality_metrics(const MetricsRow& row) {
  std::vector<NamedValue> values = key_metrics(row);
  for (const NamedValue& value : row.values) {
    const bool is_listed = std::ranges::count(values, value.name, &NamedValue::name) > 0;
    if (!is_listed && !metric_info(value.name).is_diagnostic) values.push_back(value);
  }
  return values;
}

std::string describe_metrics(const std::vector<NamedValue>& values, std::string_view accuracy_name) {
  std::vector<std::string> parts;
  parts.reserve(values.size());
  for (const auto& [name, value] : values) {
    const MetricInfo metric = metric_info(name);
    parts.push_back(in_sentence(name == "accuracy" ? accuracy_name : metric.title) + " " +
                    format_metric(metric, value));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

}  // namespace trainyard::cli
