#pragma once

#include <optional>
#include <string>
#include <vector>

#include "modalities/traits.h"
#include "model/source/model_source.h"
#include "run/checkpoints/checkpoints.h"

namespace trainyard {

// File names in a speech model's export, and in an export for MooER.
inline constexpr const char* kAudioFile = "audio.safetensors";
inline constexpr const char* kMooerAudioFile = "adapter_project.pt";
inline constexpr const char* kMooerLoraFolder = "new_llm";

/// Selects which of a run's models to open.
struct RunModelOptions {
  /// As for find_checkpoint(). Empty means the best checkpoint if the run stopped early, and otherwise the latest.
  std::string from;
  bool untrained = false;      ///< Opens the model that the run started from, instead of a checkpoint.
  std::string base_model;      ///< The new location of a LoRA run's base model, if it has moved.
  bool adapter_alone = false;  ///< Tolerates a missing base model, and then leaves `source.weights` empty.
};

/// A model to export or run inference on: a run's checkpoint, or a pretrained model.
struct SavedModel {
  Recipe recipe;
  ModelSource source;
  std::optional<Checkpoint> checkpoint;
  std::vector<std::string> notices;

  /// Throws InputError, including when a LoRA run's base model is needed but has changed since training.
  static SavedModel of_run(const std::filesystem::path& run, const RunModelOptions& options,
                           const ProgressSink& progress);

  /// Opens a model folder, a hub name, a preset or a speech model's export. An export brings its run's data.columns and
  /// data.system.
  static SavedModel of_source(const std::string& source, const ProgressSink& progress);

  /// Without a checkpoint nothing has changed the base model's MXFP4 experts, so this keeps them packed in memory.
  void keep_experts_packed();

  /// For a language model: whether prompts go through a chat template.
  [[nodiscard]] bool chats() const {
    return !traits_of(recipe.task).is_completion() && source.text().has_chat_template();
  }
  /// The settings that make prompts, for an export's record. Null if the model has none.
  [[nodiscard]] Json data_record() const;
  /// For a language model: the EOS tokens of its configs, plus those that end a reply in its chat template.
  [[nodiscard]] std::vector<Token> stop_tokens() const;
  /// Returns the text that ends a reply in the chat template, unless a stop token already covers it.
  [[nodiscard]] std::optional<std::string> stop_text() const;
};

}  // namespace trainyard
