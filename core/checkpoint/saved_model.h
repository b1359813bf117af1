#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/source/model_source.h"
#include "run/checkpoints/checkpoints.h"

namespace trainyard {

// In the export of a speech model, and in one for MooER.
inline constexpr const char* kAudioFile = "audio.safetensors";
inline constexpr const char* kMooerAudioFile = "adapter_project.pt";
inline constexpr const char* kMooerLoraFolder = "new_llm";

/// Which of a run's models is wanted.
struct RunChoice {
  /// As find_checkpoint() takes it. Empty: the best if the run stopped early, and otherwise the latest.
  std::string from;
  bool untrained = false;      ///< Instead, the model that the run started from.
  std::string base_model;      ///< Where LoRA's base model is now, if not where the run knows it.
  bool adapter_alone = false;  ///< Without its base model, the result's `source.weights` is then empty.
};

/// A model to export or to try: a run at one of its checkpoints, or a model as it comes.
struct SavedModel {
  Recipe recipe;
  ModelSource source;
  std::optional<Checkpoint> checkpoint;
  std::vector<std::string> notices;

  /// Throws InputError, also if LoRA's base model is needed and is no longer the one it was trained on.
  static SavedModel of_run(const std::filesystem::path& run, const RunChoice& choice, const ProgressSink& progress);

  /// A folder, a hub name or a preset; or any export of a speech model.
  static SavedModel of_source(const std::string& source, const ProgressSink& progress);

  /// Of a language model: whether it is prompted through a chat template.
  [[nodiscard]] bool chats() const { return recipe.task != Task::kPretrain && source.text().has_chat_template(); }
  /// Of a language model: the tokens that its generation_config.json stops at, and those that end a reply in the
  /// template that it was trained with.
  [[nodiscard]] std::vector<Token> stop_tokens() const;
  /// What that template ends a reply with, if no stop token stands for it.
  [[nodiscard]] std::optional<std::string> stop_text() const;
};

}  // namespace trainyard
