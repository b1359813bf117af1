#pragma once

#include <array>
#include <cstdint>

namespace trainyard {

enum class OptimizerType : std::uint8_t { kAdamW, kAdam, kSgd };
enum class MomentType : std::uint8_t { kFp32, kBf16 };

struct OptimizerSettings {
  OptimizerType type = OptimizerType::kAdamW;
  double lr = 2e-4;  ///< Read as 2e-5 when a recipe without LoRA leaves it out.
  std::array<double, 2> betas = {0.9, 0.999};
  double eps = 1e-8;
  double momentum = 0;
  double weight_decay = 0;
  bool decay_all = false;  ///< Biases and norms too.
  MomentType moments = MomentType::kFp32;
};

}  // namespace trainyard
