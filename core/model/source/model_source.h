#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "base/progress.h"
#include "data/dataset.h"
#include "model/model_spec.h"
#include "model/source/encoder_source.h"
#include "recipe/model_settings.h"

namespace trainyard {

class ResizedTables;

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
  /// Null unless the adapter that LoRA starts from has resized the vocabulary.
  std::shared_ptr<const ResizedTables> tables;
  /// Of LoRA's base model, as sample_weights() gives them, once its weights have been fetched.
  Json base_samples;
  /// `none` or `pai`, if that setting, the recipe's or the adapter's, is why there is no chat template to save.
  std::string instead_of_template;
  bool is_kept = false;  ///< It is a run's own copy, and so all that was chosen for it is settled.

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

/// A speech export names its models by hub names, or by paths that start with a dot and are relative to `folder`.
std::string model_named_in(const std::filesystem::path& folder, const std::string& name);

}  // namespace trainyard
