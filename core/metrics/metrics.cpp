#include "metrics/metrics.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/format.h"

namespace trainyard {
namespace {

using enum MetricFormat;

// clang-format off
constexpr auto kKnownMetrics = std::to_array<MetricInfo>({
    {.name = "loss", .title = "Loss", .is_smoothed = true, .allows_log_scale = true},
    {.name = "reward", .title = "Reward", .is_smoothed = true},
    {.name = "reward_accuracy", .title = "Reward accuracy", .format = kPercent, .is_smoothed = true},
    {.name = "reward_margin", .title = "Reward margin", .is_smoothed = true},
    {.name = "reward_chosen", .title = "Chosen reward", .is_smoothed = true},
    {.name = "reward_rejected", .title = "Rejected reward", .is_smoothed = true},
    {.name = "sft_loss", .title = "SFT loss", .is_smoothed = true},
    {.name = "teacher_kl", .title = "KL to the teacher", .is_smoothed = true, .starts_at_zero = true},
    {.name = "accuracy", .title = "Accuracy", .format = kPercent, .is_smoothed = true},
    {.name = "exact", .title = "Exact match", .format = kPercent, .starts_at_zero = true},
    {.name = "contains", .title = "Contains", .format = kPercent, .starts_at_zero = true},
    {.name = "number", .title = "Number match", .format = kPercent, .starts_at_zero = true},
    {.name = "json", .title = "JSON match", .format = kPercent, .starts_at_zero = true},
    {.name = "rouge_l", .title = "ROUGE-L", .starts_at_zero = true},
    {.name = "wer", .title = "Word error rate", .format = kPercent, .starts_at_zero = true},
    {.name = "cer", .title = "Character error rate", .format = kPercent, .starts_at_zero = true},
    {.name = "completion_length", .title = "Completion length", .is_smoothed = true, .starts_at_zero = true},
    {.name = "tied_groups", .title = "Tied groups", .format = kPercent, .is_smoothed = true, .starts_at_zero = true},
    {.name = "truncated_completions", .title = "Truncated completions", .format = kPercent, .is_diagnostic = true,
     .is_smoothed = true, .starts_at_zero = true},
    {.name = "reward_std", .title = "Reward spread", .is_diagnostic = true, .is_smoothed = true, .starts_at_zero = true},
    {.name = "kl", .title = "KL to the reference", .is_diagnostic = true, .is_smoothed = true, .starts_at_zero = true},
    {.name = "lr", .title = "Learning rate", .format = kScientific, .is_diagnostic = true, .starts_at_zero = true,
     .allows_log_scale = true},
    {.name = "grad_norm", .title = "Gradient norm", .is_diagnostic = true, .is_smoothed = true, .starts_at_zero = true,
     .allows_log_scale = true},
    {.name = "loss_scale", .title = "Loss scale", .format = kScientific, .is_diagnostic = true, .starts_at_zero = true,
     .allows_log_scale = true},
    {.name = "peak_bytes", .title = "Peak memory", .format = kBytes, .is_diagnostic = true, .starts_at_zero = true},
    {.name = "balance_loss", .title = "Balance loss", .is_diagnostic = true, .is_smoothed = true},
    {.name = "expert_load", .title = "Peak expert load", .is_diagnostic = true, .is_smoothed = true,
     .starts_at_zero = true},
    {.name = "idle_experts", .title = "Idle experts", .format = kPercent, .is_diagnostic = true, .is_smoothed = true,
     .starts_at_zero = true},
});
// clang-format on

}  // namespace

void MetricsRow::set(std::string_view name, double value) {
  const auto found = std::ranges::find(values, name, &NamedValue::name);
  if (found == values.end()) {
    values.push_back({std::string(name), value});
  } else {
    found->value = value;
  }
}

std::optional<double> MetricsRow::find(std::string_view name) const {
  const auto found = std::ranges::find(values, name, &NamedValue::name);
  return found == values.end() ? std::nullopt : std::optional(found->value);
}

Json to_json(const MetricsRow& row) {
  Json json = {{"step", row.step},
               {"epoch", row.epoch},
               {"split", row.split == Split::kTrain ? "train" : "validation"},
               {"loss", row.loss}};
  for (const auto& [name, value] : row.values) {
    const bool is_integer = metric_info(name).format == kBytes && std::isfinite(value);
    json[name] = is_integer ? Json(std::llround(value)) : Json(value);
  }
  json["samples"] = row.samples;
  json["tokens"] = row.tokens;
  json["seconds"] = row.seconds;
  if (row.skipped) json["skipped"] = true;
  for (const SourceLoss& source : row.sources) {
    json["sources"][source.name] = {
        {"loss", source.loss}, {"samples", source.samples}, {"supervised_tokens", source.supervised_tokens}};
  }
  return json;
}

std::span<const MetricInfo> known_metrics() { return kKnownMetrics; }

MetricInfo metric_info(std::string_view name) {
  const auto* const found = std::ranges::find(kKnownMetrics, name, &MetricInfo::name);
  if (found != kKnownMetrics.end()) return *found;
  if (name.starts_with("regex:")) return {.name = name, .title = name, .format = kPercent, .starts_at_zero = true};
  return {.name = name, .title = name, .is_smoothed = true};
}

int metric_direction(std::string_view name) {
  constexpr auto kLowerIsBetter =
      std::to_array<std::string_view>({"loss", "perplexity", "wer", "cer", "sft_loss", "teacher_kl"});
  return std::ranges::count(kLowerIsBetter, name) > 0 ? -1 : 1;
}

std::string format_metric(const MetricInfo& metric, double value) {
  if (!std::isfinite(value)) return "not finite";
  switch (metric.format) {
    case kPercent:
      return fmt::format("{:.1f}%", value * 100);
    case kScientific:
      return fmt::format("{:.2e}", value);
    case kBytes:
      return describe_bytes(std::llround(value));
    case kNumber:
      break;
  }
  return fmt::format("{:.4f}", value);
}

}  // namespace trainyard
