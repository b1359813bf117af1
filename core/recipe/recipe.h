#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "recipe/automatic.h"
#include "recipe/choices.h"
#include "recipe/data_settings.h"
#include "recipe/model_settings.h"
#include "recipe/optimizer_settings.h"
#include "recipe/parallel_settings.h"

// A recipe as plain values. Each member is a row of the table in recipe/settings.h, which holds its key, range and
// help. Paths are absolute once read. An empty optional is `auto` unless noted.

namespace trainyard {

enum class ScheduleType : std::uint8_t {
  kConstant,
  kLinear,
  kCosine,
  kPiecewise,
  // DeepSpeed's.
  kWarmup,
  kWarmupDecay,
  kWarmupCosine,
};
enum class WarmupShape : std::uint8_t { kLog, kLinear };

/// Has an effect under fp16 only.
struct LossScaleSettings {
  bool dynamic = true;
  double initial = 65536;
  std::int64_t window = 1000;
  std::int64_t hysteresis = 2;
  bool consecutive_hysteresis = false;
  double min = 1;
};

struct EarlyStoppingSettings {
  std::int64_t patience = 0;
  double min_delta = 0;
};

struct TrainSettings {
  std::int64_t epochs = 3;
  std::int64_t max_steps = 0;
  std::int64_t batch_size = kAutomatic;
  std::optional<std::int64_t> micro_batch_size;
  std::optional<std::int64_t> micro_batch_tokens;
  Precision precision = Precision::kAuto;
  LossScaleSettings loss_scale;
  double clip_norm = 1;
  std::optional<bool> recompute;
  std::int64_t recompute_layers = 0;  ///< Of each stage, unless `recompute` is on.
  std::int64_t validate_every = 0;
  EarlyStoppingSettings early_stopping;
  std::int64_t seed = 42;
  bool deterministic = false;
  std::int64_t max_restarts = 3;
};

struct ScheduleSettings {
  ScheduleType type = ScheduleType::kCosine;
  std::int64_t warmup_steps = kAutomatic;
  std::optional<double> warmup_ratio;  ///< Of the run's steps, in place of `warmup_steps`.
  WarmupShape warmup_shape = WarmupShape::kLog;
  double warmup_min_lr = 0;
  double warmup_min_ratio = 0;
  double final_ratio = 1e-4;
  std::optional<std::int64_t> total_steps;
  std::vector<std::int64_t> boundaries;
  std::vector<double> values;
};

struct CheckpointSettings {
  std::int64_t every_steps = 200;
  std::int64_t keep = 3;
  bool keep_epoch_ends = true;
  bool background = true;
};

/// Prompts that the model answers before the first step, at each validation and after the last step.
struct GenerateSettings {
  std::vector<std::string> prompts;
  std::int64_t max_new_tokens = 64;
  std::int64_t clips = 64;  ///< Of the validation data, transcribed at each validation.
};

struct Recipe {
  Task task = Task::kSft;
  std::filesystem::path output;
  ModelSettings model;
  DataSettings data;
  TrainSettings train;
  OptimizerSettings optimizer;
  ScheduleSettings schedule;
  ParallelSettings parallel;
  CheckpointSettings checkpoint;
  GenerateSettings generate;
  std::filesystem::path deepspeed;
};

}  // namespace trainyard
