#pragma once

#include <optional>
#include <string>
#include <vector>

#include "plan/model_source.h"
#include "run/checkpoints.h"

namespace trainyard {

// In the export of a speech model, and in one for MooER.
inline constexpr const char* kAudioFile = "audio.safetensors";
inline constexpr const char* kMooerAudioFile = "adapter_project.pt";
inline constexpr const char* kMooerLoraFolder = "new_llm";

/// A model to export or to try: a run at one of its checkpoints, or a model as it comes.
struct SavedModel {
  Recipe recipe;
  ModelSource source;
  std::optional<Checkpoint> checkpoint;
  std::vector<std::string> notices;

  /// `from` is as find_checkpoint() takes it; with none, the model that the run started from. Throws InputError, also
  /// if LoRA's base model is no longer the one it was trained on.
  static SavedModel of_run(const std::filesystem::path& run, const std::optional<std::string>& from,
                           const ProgressSink& progress);

  /// A folder, a hub name or a preset; or any export of a speech model.
  static SavedModel of_source(const std::string& source, const ProgressSink& progress);

  /// Of a language model: the tokens that its generation_config.json stops at, and those that end a reply in the
  /// template that it was trained with.
  [[nodiscard]] std::vector<Token> stop_tokens() const;
  /// What that template ends a reply with, if no stop token stands for it.
  [[nodiscard]] std::optional<std::string> stop_text() const;
};

}  // namespace trainyard
