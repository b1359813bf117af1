#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <string_view>

#include "model/families/parts.h"

namespace trainyard {
namespace {

constexpr auto kKnownFields = std::to_array<std::string_view>(
    {"rope_type", "type", "rope_theta", "partial_rotary_factor", "factor", "original_max_position_embeddings",
     "low_freq_factor", "high_freq_factor", "attention_factor", "beta_fast", "beta_slow", "mscale", "mscale_all_dim",
     "truncate", "finetuned"});

/// Over time `type` became `rope_type`, `rope_theta` moved with `rope_scaling` into `rope_parameters`, and that came to
/// be keyed by the type of layer.
ModelConfig find_settings(const ModelConfig& config, const std::string& field) {
  ModelConfig rope = config.section(field);
  const Json& values = rope.values();
  if (std::ranges::none_of(values, &Json::is_object)) return rope;
  if (std::ranges::any_of(values,
                          [&](const Json& each) { return nlohmann::json(each) != nlohmann::json(values.front()); })) {
    config.refuse(field, "Trainyard needs the same rotary settings for all layers.");
  }
  return rope.section(values.begin().key());
}

double positive(const ModelConfig& config, const std::string& field, double fallback) {
  const double value = config.number(field, fallback);
  if (value == 0) config.refuse(field, "Expected a number above 0.");
  return value;
}

RotaryType read_type(const ModelConfig& config, const std::string& field, const std::string& name) {
  // Dynamic scaling changes nothing within the trained positions.
  if (name == "default" || name == "dynamic") return RotaryType::kDefault;
  if (name == "linear") return RotaryType::kLinear;
  if (name == "llama3") return RotaryType::kLlama3;
  if (name == "yarn") return RotaryType::kYarn;
  config.refuse(field, fmt::format("Trainyard supports the rotary types default, linear, dynamic, llama3 and yarn, "
                                   "not {}.",
                                   name));
}

/// Llama 3 keeps the frequencies that turn often within the original positions, and blends towards the slow ones.
double kept_by_llama3(double frequency, const ModelConfig& rope, const Rotary& rotary) {
  const double low = rope.number("low_freq_factor", 1);
  const double high = rope.number("high_freq_factor", 4);
  if (high <= low) rope.refuse("high_freq_factor", "It must be above low_freq_factor.");
  const double turns = static_cast<double>(rotary.original_positions) * frequency / (2 * std::numbers::pi);
  return std::clamp((turns - low) / (high - low), 0.0, 1.0);
}

/// YaRN does the same, but blends by the pair's index.
double kept_by_yarn(double pair, double head_width, const ModelConfig& rope, const Rotary& rotary) {
  const auto pair_that_turns = [&](double turns) {
    const double wavelengths = static_cast<double>(rotary.original_positions) / (2 * std::numbers::pi * turns);
    return head_width * std::log(wavelengths) / (2 * std::log(rotary.theta));
  };
  const double fast = pair_that_turns(positive(rope, "beta_fast", 32));
  const double slow = pair_that_turns(positive(rope, "beta_slow", 1));
  const bool whole = rope.flag("truncate", true);
  const double first = std::max(whole ? std::floor(fast) : fast, 0.0);
  const double last = std::min(whole ? std::ceil(slow) : slow, head_width - 1);
  return 1 - std::clamp((pair - first) / (last == first ? 0.001 : last - first), 0.0, 1.0);
}

double yarn_scale(const ModelConfig& rope, double factor) {
  const auto scale = [&](double weight) { return factor <= 1 ? 1 : 1 + 0.1 * weight * std::log(factor); };
  const double over = rope.number("mscale", 0);
  const double under = rope.number("mscale_all_dim", 0);
  return positive(rope, "attention_factor", over > 0 && under > 0 ? scale(over) / scale(under) : scale(1));
}

std::vector<float> frequencies_of(const ModelConfig& rope, const Rotary& rotary, std::int64_t head_width) {
  const auto width = static_cast<float>(head_width);
  std::vector<float> frequencies;
  for (std::int64_t index = 0; index < head_width / 2; ++index) {
    const auto pair = static_cast<float>(index);
    const float plain = 1 / std::pow(static_cast<float>(rotary.theta), 2 * pair / width);
    // The share of the frequency that is not divided by the factor.
    double kept = 0;
    if (rotary.type == RotaryType::kLlama3) kept = kept_by_llama3(plain, rope, rotary);
    if (rotary.type == RotaryType::kYarn) kept = kept_by_yarn(pair, width, rope, rotary);
    frequencies.push_back(static_cast<float>(plain * (kept + (1 - kept) / rotary.factor)));
  }
  return frequencies;
}

}  // namespace

void read_rotary(const ModelConfig& config, Decoder& decoder) {
  const std::string field = config.section("rope_scaling").values().empty() ? "rope_parameters" : "rope_scaling";
  const ModelConfig rope = find_settings(config, field);
  const std::string type = rope.text("rope_type", rope.text("type", "default"));
  Rotary& rotary = decoder.rotary = {.type = read_type(config, field, type)};
  if (type == "dynamic") decoder.limiting_field = field;
  for (const auto& [name, value] : rope.values().items()) {
    if (!value.is_null() && std::ranges::count(kKnownFields, name) == 0) {
      rope.refuse(name, fmt::format("Trainyard does not support this in {}.", field));
    }
  }
  config.require("partial_rotary_factor", 1);
  rope.require("partial_rotary_factor", 1);
  config.require("rope_interleaved", false);

  rotary.theta = rope.number("rope_theta", config.number("rope_theta", 10000));
  if (rotary.theta <= 1) (rope.has("rope_theta") ? rope : config).refuse("rope_theta", "Expected a number above 1.");
  if (find_settings(config, "rope_parameters").number("rope_theta", rotary.theta) != rotary.theta) {
    config.refuse(field, "It hides rope_parameters, which has another rope_theta. Move its fields in there.");
  }
  if (rotary.type != RotaryType::kDefault) {
    if (rotary.type != RotaryType::kYarn && !rope.has("factor")) config.refuse(field, "It needs a factor.");
    const std::string original = "original_max_position_embeddings";
    rotary.original_positions = config.size(original, rope.size(original, decoder.max_positions));
    const double stretch = static_cast<double>(decoder.max_positions) / static_cast<double>(rotary.original_positions);
    rotary.factor = positive(rope, "factor", stretch);
  }
  if (rotary.type == RotaryType::kYarn) rotary.scale = yarn_scale(rope, rotary.factor);
  decoder.rotary_frequencies = frequencies_of(rope, rotary, decoder.head_width);
}

}  // namespace trainyard
