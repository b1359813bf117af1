#pragma once

#include <filesystem>

#include "recipe/automatic.h"
#include "recipe/choices.h"
#include "recipe/data_settings.h"
#include "recipe/eval_settings.h"
#include "recipe/model_settings.h"
#include "recipe/objective_settings.h"
#include "recipe/optimizer_settings.h"
#include "recipe/parallel_settings.h"
#include "recipe/train_settings.h"

// A recipe (a run's configuration) as plain values. Paths are absolute once read. An empty optional means `auto` unless
// noted.
//
// To add a setting:
//   1. Add a member, initialised to its default or kAutomatic, to the section's struct in <section>_settings.h.
//   2. Add its row (key, label, help, range) to <section>_settings.cpp. table.h has an example.
//   3. Build, and run `trainyard settings --markdown > docs/reference/settings.md`.
// YAML, overrides, validation, the window's form and the JSON Schema all follow from the row.

namespace trainyard {

struct Recipe {
  Task task = Task::kSft;
  std::filesystem::path output;
  ModelSettings model;
  DataSettings data;
  ObjectiveSettings objective;
  TrainSettings train;
  OptimizerSettings optimizer;
  ScheduleSettings schedule;
  ParallelSettings parallel;
  CheckpointSettings checkpoint;
  EvalSettings eval;
  GenerateSettings generate;
  std::filesystem::path deepspeed;
};

}  // namespace trainyard
