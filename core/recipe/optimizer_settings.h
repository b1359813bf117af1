#pragma once

#include <array>
#include <cstdint>

#include "recipe/automatic.h"

namespace trainyard {

enum class OptimizerType : std::uint8_t { kAdamW, kAdam, kSgd };
enum class MomentType : std::uint8_t { kFp32, kBf16 };

struct OptimizerSettings {
  OptimizerType type = OptimizerType::kAdamW;
  double lr = kAutomatic;
  std::array<double, 2> betas = {0.9, 0.999};
  double eps = 1e-8;
  double momentum = 0;
  double weight_decay = 0;
  bool decay_all = false;  ///< Biases and norms too.
  MomentType moments = MomentType::kFp32;
};

}  // namespace trainyard
