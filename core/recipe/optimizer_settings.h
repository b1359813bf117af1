#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "recipe/automatic.h"

// The `optimizer` and `schedule` sections of a recipe.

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
  bool decay_all = false;  ///< Whether weight decay also applies to biases and norm weights.
  MomentType moments = MomentType::kFp32;
};

enum class ScheduleType : std::uint8_t {
  kConstant,
  kLinear,
  kCosine,
  kPiecewise,
  // DeepSpeed's WarmupLR, WarmupDecayLR and WarmupCosineLR.
  kWarmup,
  kWarmupDecay,
  kWarmupCosine,
};
enum class WarmupShape : std::uint8_t { kLog, kLinear };

/// The learning rate schedule.
struct ScheduleSettings {
  ScheduleType type = ScheduleType::kCosine;
  std::int64_t warmup_steps = kAutomatic;
  std::optional<double> warmup_ratio;  ///< A fraction of the total steps. Overrides `warmup_steps`.
  WarmupShape warmup_shape = WarmupShape::kLog;
  double warmup_min_lr = 0;
  double warmup_min_ratio = 0;
  double final_ratio = 1e-4;
  std::optional<std::int64_t> total_steps;
  std::vector<std::int64_t> boundaries;
  std::vector<double> values;
};

}  // namespace trainyard
