#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <string_view>

#include "model/families/fields.h"

// Computes RoPE's inverse frequencies from a config, with linear, Llama 3, YaRN or LongRoPE scaling.

namespace trainyard {
namespace {

constexpr auto kKnownFields = std::to_array<std::string_view>(
    {"rope_type", "type", "rope_theta", "partial_rotary_factor", "factor", "original_max_position_embeddings",
     "low_freq_factor", "high_freq_factor", "attention_factor", "beta_fast", "beta_slow", "mscale", "mscale_all_dim",
     "truncate", "finetuned", "short_factor", "long_factor"});

/// Finds the RoPE settings in any version of the config: `type` became `rope_type`, `rope_theta` and `rope_scaling`
/// moved into `rope_parameters`, and that may be keyed by layer type.
ModelConfig find_settings(const ModelConfig& config, const std::string& field) {
  ModelConfig rope_config = config.section(field);
  const Json& values = rope_config.values();
  if (std::ranges::none_of(values, &Json::is_object)) return rope_config;
  if (std::ranges::any_of(values,
                          [&](const Json& each) { return nlohmann::json(each) != nlohmann::json(values.front()); })) {
    config.refuse(field, "Trainyard needs the same RoPE settings for all layers.");
  }
  return rope_config.section(values.begin().key());
}

RopeType read_type(const ModelConfig& config, const std::string& field, const std::string& name) {
  // Dynamic scaling changes nothing within the trained positions.
  if (name == "default" || name == "dynamic") return RopeType::kDefault;
  if (name == "linear") return RopeType::kLinear;
  if (name == "llama3") return RopeType::kLlama3;
  if (name == "yarn") return RopeType::kYarn;
  if (name == "longrope") return RopeType::kLong;
  if (name == "proportional") return RopeType::kProportional;
  config.refuse(field, fmt::format("Trainyard supports the RoPE types default, linear, dynamic, llama3, yarn, longrope "
                                   "and proportional, not {}.",
                                   name));
}

/// Llama 3 leaves high frequencies unscaled, scales low ones, and interpolates by rotations per original context.
double llama3_unscaled_fraction(double frequency, const ModelConfig& rope_config, const RopeSettings& rope) {
  const double low = rope_config.number("low_freq_factor", 1);
  const double high = rope_config.number("high_freq_factor", 4);
  if (high <= low) rope_config.refuse("high_freq_factor", "It must be above low_freq_factor.");
  const double rotations = static_cast<double>(rope.original_max_positions) * frequency / (2 * std::numbers::pi);
  return std::clamp((rotations - low) / (high - low), 0.0, 1.0);
}

/// YaRN does the same, but interpolates by the index of the dimension pair.
double yarn_unscaled_fraction(double pair, double head_dim, const ModelConfig& rope_config, const RopeSettings& rope) {
  const auto pair_with_rotations = [&](double rotations) {
    const double wavelengths = static_cast<double>(rope.original_max_positions) / (2 * std::numbers::pi * rotations);
    return head_dim * std::log(wavelengths) / (2 * std::log(rope.theta));
  };
  const double fast = pair_with_rotations(read_positive(rope_config, "beta_fast", 32));
  const double slow = pair_with_rotations(read_positive(rope_config, "beta_slow", 1));
  const bool truncate = rope_config.flag("truncate", true);
  const double first = std::max(truncate ? std::floor(fast) : fast, 0.0);
  const double last = std::min(truncate ? std::ceil(slow) : slow, head_dim - 1);
  return 1 - std::clamp((pair - first) / (last == first ? 0.001 : last - first), 0.0, 1.0);
}

double yarn_scale(const ModelConfig& rope_config, double factor) {
  const auto scale = [&](double weight) { return factor <= 1 ? 1 : 1 + 0.1 * weight * std::log(factor); };
  const double mscale = rope_config.number("mscale", 0);
  const double mscale_all_dim = rope_config.number("mscale_all_dim", 0);
  return read_positive(rope_config, "attention_factor",
                       mscale > 0 && mscale_all_dim > 0 ? scale(mscale) / scale(mscale_all_dim) : scale(1));
}

std::vector<float> inverse_frequencies(const ModelConfig& rope_config, const RopeSettings& rope,
                                       std::int64_t head_dim) {
  const auto dim = static_cast<float>(head_dim);
  std::vector<float> frequencies;
  for (std::int64_t index = 0; index < head_dim / 2; ++index) {
    const auto pair = static_cast<float>(index);
    const float base = 1 / std::pow(static_cast<float>(rope.theta), 2 * pair / dim);
    // The fraction of the frequency that is not divided by the scaling factor.
    double unscaled = 0;
    if (rope.type == RopeType::kLlama3) unscaled = llama3_unscaled_fraction(base, rope_config, rope);
    if (rope.type == RopeType::kYarn) unscaled = yarn_unscaled_fraction(pair, dim, rope_config, rope);
    if (rope.type == RopeType::kLong) unscaled = 1;
    frequencies.push_back(static_cast<float>(base * (unscaled + (1 - unscaled) / rope.factor)));
  }
  return frequencies;
}

std::vector<float> divided_by(std::vector<float> frequencies, const ModelConfig& rope_config,
                              const std::string& field) {
  const std::vector<double> factors = rope_config.numbers(field);
  if (factors.size() != frequencies.size() || std::ranges::count(factors, 0.0) > 0) {
    rope_config.refuse(field, fmt::format("Expected {} numbers above 0.", frequencies.size()));
  }
  for (std::size_t pair = 0; pair < factors.size(); ++pair) frequencies[pair] /= static_cast<float>(factors[pair]);
  return frequencies;
}

void scale_longrope(const ModelConfig& rope_config, RopeSettings& rope) {
  const double growth =
      std::log(std::max(rope.factor, 1.0)) / std::log(static_cast<double>(rope.original_max_positions));
  rope.scale = read_positive(rope_config, "attention_factor", std::sqrt(1 + growth));
  rope.long_inv_freq = divided_by(rope.inv_freq, rope_config, "long_factor");
  rope.inv_freq = divided_by(rope.inv_freq, rope_config, "short_factor");
}

/// Returns how many features of a head are rotated.
std::int64_t rotated_features(const ModelConfig& config, const ModelConfig& rope_config, std::int64_t head_dim,
                              bool allows_partial) {
  const std::string field = "partial_rotary_factor";
  if (!allows_partial) {
    config.require(field, 1);
    rope_config.require(field, 1);
  }
  const ModelConfig& source = rope_config.has(field) ? rope_config : config;
  const double fraction = source.number(field, 1);
  const auto features = static_cast<std::int64_t>(std::min(fraction, 1.0) * static_cast<double>(head_dim));
  if (fraction > 1 || features < 2) source.refuse(field, "Expected a fraction of at least two features of a head.");
  return features;
}

}  // namespace

std::size_t read_rope(const ModelConfig& config, std::int64_t head_dim, Decoder& decoder, bool allows_partial) {
  const std::string field = config.section("rope_scaling").values().empty() ? "rope_parameters" : "rope_scaling";
  const ModelConfig rope_config = find_settings(config, field);
  const std::string type = rope_config.text("rope_type", rope_config.text("type", "default"));
  RopeSettings rope{.type = read_type(config, field, type)};
  if (type == "dynamic") decoder.limiting_field = field;
  for (const auto& [name, value] : rope_config.values().items()) {
    if (!value.is_null() && std::ranges::count(kKnownFields, name) == 0) {
      rope_config.refuse(name, fmt::format("Trainyard does not support this in {}.", field));
    }
  }
  const bool is_proportional = rope.type == RopeType::kProportional;
  const std::int64_t rotated = rotated_features(config, rope_config, head_dim, allows_partial || is_proportional);
  if (!is_proportional && rotated % 2 != 0)
    config.refuse(field, "Its partial_rotary_factor leaves an odd number of features.");
  config.require("rope_interleaved", false);

  rope.theta = rope_config.number("rope_theta", config.number("rope_theta", 10000));
  if (rope.theta <= 1)
    (rope_config.has("rope_theta") ? rope_config : config).refuse("rope_theta", "Expected a number above 1.");
  if (find_settings(config, "rope_parameters").number("rope_theta", rope.theta) != rope.theta) {
    config.refuse(field,
                  "It overrides rope_parameters, which has another rope_theta. Move its fields into rope_parameters.");
  }
  if (is_proportional) {
    rope.factor = read_positive(rope_config, "factor", 1);
  } else if (rope.type != RopeType::kDefault) {
    const bool derives_factor = rope.type == RopeType::kYarn || rope.type == RopeType::kLong;
    if (!derives_factor && !rope_config.has("factor")) config.refuse(field, "It needs a factor.");
    const std::string original = "original_max_position_embeddings";
    rope.original_max_positions = config.size(original, rope_config.size(original, decoder.max_positions));
    const double context_ratio =
        static_cast<double>(decoder.max_positions) / static_cast<double>(rope.original_max_positions);
    rope.factor = read_positive(rope_config, "factor", context_ratio);
  }
  if (rope.type == RopeType::kYarn) rope.scale = yarn_scale(rope_config, rope.factor);
  // Proportional RoPE has the whole head's frequencies, and zeroes the lowest.
  rope.inv_freq = inverse_frequencies(rope_config, rope, is_proportional ? head_dim : rotated);
  std::fill(rope.inv_freq.begin() + rotated / 2, rope.inv_freq.end(), 0.0F);
  if (rope.type == RopeType::kLong) {
    scale_longrope(rope_config, rope);
    // All frequencies change at this length, so a KV cache cannot grow past it. A training sample may be longer.
    decoder.max_positions = std::min(decoder.max_positions, rope.original_max_positions);
  }
  decoder.ropes.push_back(std::move(rope));
  return decoder.ropes.size() - 1;
}

}  // namespace trainyard
