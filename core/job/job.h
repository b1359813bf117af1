#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/progress.h"
#include "data/dataset.h"
#include "model/source/model_source.h"
#include "plan/plan.h"
#include "recipe/recipe.h"
#include "system/hardware.h"

namespace trainyard {

/// A setting that the recipe left open.
struct ChosenDefault {
  std::string key;
  std::string reason;  ///< A sentence.
};

/// A recipe that has passed every check, with all that it names loaded except the weights.
struct Job {
  Recipe recipe;                         ///< With device, ranks, zero and precision resolved for this machine.
  std::vector<std::string> chosen_keys;  ///< Those of its settings that the planner chose.
  std::vector<ChosenDefault> defaults;   ///< Those that follow from the data and the model.
  Hardware hardware;
  ModelSource model;
  Dataset train;
  std::optional<Dataset> validation;
  Plan plan;
  std::int64_t snapshot_bytes = 0;    ///< On the host, for each rank. 0: saves are written in the foreground.
  std::optional<std::string> misfit;  ///< Why the plan needs more memory than there is, and what would fit.
  std::vector<std::string> notices;   ///< Things the user should know that do not stop the run.
};

/// Throws InputError for anything but the weights and memory that would keep the recipe from running.
Job prepare_job(Recipe recipe, ModelSource model, const ProgressSink& progress,
                const Hardware& hardware = Hardware::detect());

/// Throws the misfit, if there is one.
void require_fit(const Job& job);

/// Downloads the weights if need be, checks their names and shapes, and points the model at their folder. Returns
/// notices on their values.
std::vector<std::string> fetch_weights(Job& job, const ProgressSink& progress);

/// Changes when the weights do that a new run starts from.
std::string base_fingerprint(const Recipe& recipe, const ModelSource& model, const ProgressSink& progress);

/// The same for those that are frozen, and so not in its checkpoints. Empty if all train.
std::string frozen_fingerprint(const Recipe& recipe, const ModelSource& model, const ProgressSink& progress);

/// A prompt as the task trains on it: a user's turn for sft, the start of a document for pretrain.
std::vector<Token> encode_question(const TextFormat& text, Task task, const std::string& prompt);

/// Why the model cannot answer the prompt, if it cannot.
std::optional<std::string> prompt_problem(const std::vector<Token>& prompt, const Decoder& decoder);

}  // namespace trainyard
