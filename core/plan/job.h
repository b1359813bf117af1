#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/progress.h"
#include "data/dataset.h"
#include "hub/model_folder.h"
#include "plan/plan.h"
#include "recipe/recipe.h"
#include "text/text_format.h"

namespace trainyard {

/// A recipe that has passed every check, with all that it names loaded except the weights.
struct Job {
  Recipe recipe;  ///< With device, ranks, zero and precision resolved for this machine.
  std::optional<std::filesystem::path> model_folder;  ///< Empty for a preset.
  TextFormat text;
  Dataset train;
  std::optional<Dataset> validation;
  Plan plan;
  std::vector<std::string> notices;  ///< Things the user should know that do not stop the run.
  /// Changes when the base model does. Empty unless prepared with ModelFiles::kAll.
  std::string model_fingerprint;
};

/// Throws InputError for anything that would keep the recipe from running. With ModelFiles::kAll the weights are
/// fetched, after everything else has passed, and their names and shapes checked.
Job prepare_job(Recipe recipe, ModelFiles files, const ProgressSink& progress);

/// What Job::model_fingerprint holds. Fetches the weights if need be.
std::string fingerprint_model(const Recipe& recipe, const ModelSpec& spec, const ProgressSink& progress);

/// A prompt as the task trains on it: a user's turn for sft, the start of a document for pretrain.
std::vector<Token> encode_question(const TextFormat& text, Task task, const std::string& prompt);

/// Why the model cannot answer the prompt, if it cannot.
std::optional<std::string> prompt_problem(const std::vector<Token>& prompt, const Decoder& decoder);

}  // namespace trainyard
