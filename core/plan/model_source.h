#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "base/progress.h"
#include "data/dataset.h"
#include "plan/encoder_source.h"
#include "plan/model_spec.h"
#include "recipe/model_settings.h"

namespace trainyard {

/// All that the `model` settings name, short of the weights' values.
struct ModelSource {
  std::string name;     ///< The model.source setting.
  std::string weights;  ///< Where they are: a folder, a hub name, or the preset.
  Json config;
  Json generation_config = Json::object();
  ModelSpec spec;
  InputFormat format;
  std::vector<std::string> notices;
  std::optional<EncoderSource> encoder;  ///< Of a speech model.

  [[nodiscard]] bool reads_text() const { return !std::holds_alternative<ImageFormat>(format); }
  /// Only for a model that does.
  [[nodiscard]] const TextFormat& text() const;
  /// Of a speech model: its language model by itself, whose tensors have the same ids.
  [[nodiscard]] ModelSource language_model() const;

  /// Throws InputError for a model that is missing or not supported. An adapter to start from completes `spec.lora`.
  static ModelSource open(const ModelSettings& settings, const ProgressSink& progress);

  /// Gives an image model, whose preset comes with none, one output for each of these classes.
  void set_classes(const std::vector<std::string>& classes);

  /// Writes the configs and the format (a tokenizer and template, or the pixels' scaling) as Hugging Face has them.
  void save(const std::filesystem::path& folder) const;

  /// Replaces `folder` with a copy for open_kept(), which outlasts any change to the original and any newer revision.
  void keep(const std::filesystem::path& folder) const;
  /// `settings` are the run's, which hold what its adapter supplied.
  static ModelSource open_kept(const ModelSettings& settings, const std::filesystem::path& folder);
};

bool is_preset(const std::string& source);

}  // namespace trainyard
