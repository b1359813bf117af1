#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "recipe/automatic.h"

// The `objective` section of a recipe.

namespace trainyard {

enum class PreferenceLoss : std::uint8_t { kSigmoid, kIpo };

struct ObjectiveSettings {
  double beta = kAutomatic;
  PreferenceLoss loss = PreferenceLoss::kSigmoid;
  double label_smoothing = 0;
  double sft_weight = 0;
  double gamma = 0.5;
  double desirable_weight = 1;
  double undesirable_weight = 1;
  std::string teacher = "none";  ///< Or a hub name, an absolute folder, or preset:NAME.
  double temperature = 1;
  std::vector<std::string> rewards;
  std::vector<double> reward_weights;  ///< One per reward. Empty: all are 1.
  std::int64_t group_size = 8;
  std::int64_t max_new_tokens = 512;
  std::optional<std::int64_t> decode_batch_size;  ///< Completions that a rank samples at once.

  /// The weight of `rewards[index]`.
  [[nodiscard]] double reward_weight(std::size_t index) const {
    return reward_weights.empty() ? 1 : reward_weights[index];
  }
};

}  // namespace trainyard
