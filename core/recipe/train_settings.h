#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "recipe/automatic.h"
#include "recipe/choices.h"

// The `train`, `checkpoint` and `generate` sections of a recipe.

namespace trainyard {

/// Loss scaling, used only with fp16.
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
  std::optional<bool> recompute;      ///< Gradient checkpointing.
  std::int64_t recompute_layers = 0;  ///< Per pipeline stage. Ignored if `recompute` is true.
  std::int64_t validate_every = 0;
  EarlyStoppingSettings early_stopping;
  std::int64_t seed = 42;
  bool deterministic = false;
  std::int64_t max_restarts = 3;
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
  std::int64_t clips = 64;  ///< How many validation clips are transcribed at each validation.
};

}  // namespace trainyard
