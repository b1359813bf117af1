#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "export/gguf/description.h"

// RoPE's metadata fields, and the tensors that correct the frequencies that llama.cpp derives from them.

namespace trainyard::gguf {
namespace {

/// As a divisor, it leaves a pair unrotated.
constexpr float kNoRotation = 1e30F;

std::int64_t rotated_features(const RopeSettings& rope) { return 2 * std::ssize(rope.inv_freq); }

/// llama.cpp's YaRN always uses beta_fast = 32 and beta_slow = 1, and truncates.
double yarn_unscaled_fraction(const RopeSettings& rope, double pair, bool truncate) {
  const auto dim = static_cast<double>(rotated_features(rope));
  const auto pair_with_rotations = [&](double rotations) {
    return dim * std::log(static_cast<double>(rope.original_max_positions) / (2 * std::numbers::pi * rotations)) /
           (2 * std::log(rope.theta));
  };
  const double fast = pair_with_rotations(32);
  const double slow = pair_with_rotations(1);
  const double first = std::max(truncate ? std::floor(fast) : fast, 0.0);
  const double last = std::min(truncate ? std::ceil(slow) : slow, dim - 1);
  return 1 - std::clamp((pair - first) / std::max(last - first, 0.001), 0.0, 1.0);
}

/// Returns the ratios of the frequencies that llama.cpp derives to the wanted ones.
std::vector<float> divisors_of(const RopeSettings& rope, const std::vector<float>& frequencies, bool truncate = true) {
  std::vector<float> divisors;
  for (const float wanted : frequencies) {
    const auto pair = static_cast<double>(divisors.size());
    double unscaled = rope.type == RopeType::kLinear ? 0 : 1;
    if (rope.type == RopeType::kYarn) unscaled = yarn_unscaled_fraction(rope, pair, truncate);
    const double base = std::pow(rope.theta, -2 * pair / static_cast<double>(rotated_features(rope)));
    const double derived = base * (unscaled + (1 - unscaled) / rope.factor);
    divisors.push_back(wanted == 0 ? kNoRotation : static_cast<float>(derived / wanted));
  }
  return divisors;
}

bool needs_divisors(const RopeSettings& rope, bool truncate = true) {
  return std::ranges::any_of(divisors_of(rope, rope.inv_freq, truncate),
                             [](float divisor) { return std::abs(divisor - 1) >= 1e-5; });
}

/// llama.cpp multiplies this by YaRN's usual scale.
double attention_factor(const RopeSettings& rope) {
  return rope.type == RopeType::kYarn ? rope.scale / (1 + 0.1 * std::log(std::max(rope.factor, 1.0))) : rope.scale;
}

void require_layers_with_rope(const Description& file) {
  const std::int64_t period = file.naming.no_rope_period;
  for (std::int64_t layer = 0; layer < std::ssize(file.net.layers); ++layer) {
    const auto* attention = first_part<AttentionSpec>(file.net.layers[layer]);
    if (attention == nullptr || attention->part.rope.has_value() == (period == 0 || (layer + 1) % period != 0))
      continue;
    file.refuse(period == 0 ? "layers without RoPE"
                            : fmt::format("no_rope_layers other than those of no_rope_layer_interval {}", period));
  }
}

void set_scaling(Description& file, const RopeSettings& rope) {
  Header& header = file.layout.header;
  if (rope.type == RopeType::kLong) {
    header.set_text(file.key("rope.scaling.type"), "longrope");
  } else if (rope.type == RopeType::kLinear || rope.type == RopeType::kYarn) {
    header.set_text(file.key("rope.scaling.type"), rope.type == RopeType::kYarn ? "yarn" : "linear");
    header.set_number(file.key("rope.scaling.factor"), rope.factor);
  }
  if (rope.type != RopeType::kYarn && rope.type != RopeType::kLong) return;
  header.set_size(file.key("rope.scaling.original_context_length"), rope.original_max_positions);
  header.set_number(file.key("rope.scaling.attn_factor"), attention_factor(rope));
}

void add_longrope_factors(Description& file, const RopeSettings& rope) {
  const GgufRopeFactors factors = file.naming.rope_factors;
  if (factors != GgufRopeFactors::kLongRope && factors != GgufRopeFactors::kAny) file.refuse("the rope_type longrope");
  file.layout.constants.push_back({"rope_factors_long.weight", divisors_of(rope, rope.long_inv_freq)});
  file.layout.constants.push_back({"rope_factors_short.weight", divisors_of(rope, rope.inv_freq)});
  file.layout.notices.push_back(
      fmt::format("llama.cpp chooses between longrope's short and long factors by its context size, not by the text's "
                  "length. With a context above {} tokens, its outputs for shorter texts differ from the checkpoint's.",
                  rope.original_max_positions));
}

void add_divisors(Description& file, const RopeSettings& rope) {
  const GgufRopeFactors factors = file.naming.rope_factors;
  if (factors != GgufRopeFactors::kGlobalLayers && !needs_divisors(rope)) return;
  if (factors == GgufRopeFactors::kAny || factors == GgufRopeFactors::kGlobalLayers) {
    file.layout.constants.push_back({"rope_freqs.weight", divisors_of(rope, rope.inv_freq)});
  } else if (file.naming.approximates_yarn && !needs_divisors(rope, /*truncate=*/false)) {
    file.layout.notices.emplace_back(
        "llama.cpp computes YaRN as if truncate were true, in every file of this architecture. Some RoPE frequencies "
        "then differ from the checkpoint's, and so do the logits, more in long texts.");
  } else {
    file.refuse(rope.type == RopeType::kYarn ? "YaRN that changes beta_fast, beta_slow or truncate"
                                             : "the rope_type llama3 or proportional");
  }
}

/// Where sliding layers have a table of their own, llama.cpp reads its base and does not scale it.
void set_sliding_rope(Description& file, const RopeSettings& global) {
  const AttentionPart* sliding = file.sliding_attention();
  if (sliding == nullptr || file.decoder.ropes.size() == 1) return;
  const RopeSettings& rope = file.decoder.ropes[*sliding->rope];
  if (rope.type != RopeType::kDefault) file.refuse("a rope_type other than default for sliding_attention");
  if (std::abs(attention_factor(global) - 1) > 1e-6) file.refuse("an attention_factor for full_attention alone");
  file.layout.header.set_size(file.key("rope.dimension_count_swa"), rotated_features(rope));
  file.layout.header.set_number(file.key("rope.freq_base_swa"), rope.theta);
}

}  // namespace

void set_rope_fields(Description& file) {
  if (file.decoder.ropes.empty()) return;
  require_layers_with_rope(file);
  const RopeSettings& rope = file.decoder.ropes[file.global_attention().rope.value_or(0)];
  file.layout.header.set_size(file.key("rope.dimension_count"), rotated_features(rope));
  file.layout.header.set_number(file.key("rope.freq_base"), rope.theta);
  set_scaling(file, rope);
  if (rope.type == RopeType::kLong) {
    add_longrope_factors(file, rope);
  } else {
    add_divisors(file, rope);
  }
  set_sliding_rope(file, rope);
  if (file.naming.multimodal_rope) {
    // The pairs take the first three positions in turn. For text those are equal, and the fourth is 0.
    const auto pairs = static_cast<std::int32_t>(rope.inv_freq.size());
    const std::vector<std::int32_t> sections = {(pairs + 2) / 3, (pairs + 1) / 3, pairs / 3, 0};
    file.layout.header.set_list(file.key("rope.dimension_sections"), sections);
  }
}

}  // namespace trainyard::gguf
