#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "base/progress.h"
#include "modalities/common/modality.h"
#include "model/model_spec.h"
#include "model/source/encoder_source.h"
#include "recipe/model_settings.h"

namespace trainyard {

class ResizedEmbeddings;

/// Everything that the `model` settings refer to, except the weights' values: config, tensor layout and modality.
struct ModelSource {
  std::string name;     ///< The model.source setting. If LoRA continues another run's adapter, that run's base model.
  std::string weights;  ///< A folder, a hub name or a preset.
  Json config;
  Json generation_config = Json::object();
  ModelSpec spec;
  std::shared_ptr<const Modality> modality;  ///< Loads, checks and previews the data that this model takes.
  std::vector<std::string> notices;
  std::optional<EncoderSource> encoder;  ///< Set for a speech model.
  /// Null unless the adapter that LoRA starts from has resized the vocabulary.
  std::shared_ptr<const ResizedEmbeddings> tables;
  /// sample_weights() of the LoRA base model, once its weights have been fetched.
  Json base_samples;
  /// `none` or `pai` if the recipe or the adapter chose that template setting, so that there is no chat template to
  /// save.
  std::string instead_of_template;
  std::string own_system;    ///< The default system message that an export brings, before use_system().
  bool is_run_copy = false;  ///< Loaded from a run's own copy, so its defaults are already fixed.
  /// Where to read the adapter that LoRA starts from: model.lora.adapter, or the run's own copy. Empty if there is
  /// none.
  std::string adapter;
  std::string parent;  ///< The model.source setting, if it names a run.

  [[nodiscard]] bool has_tokenizer() const { return modality->text() != nullptr; }
  /// The tokenizer and chat template. Requires has_tokenizer().
  [[nodiscard]] const TextFormat& text() const;
  /// Makes this a text-only model with the given tokenizer and template.
  void set_text(TextFormat format);
  /// Makes the recipe's data.system the system message of each chat that has none, wherever text() is used.
  void use_system(const Recipe& recipe);
  /// Returns the modality's format if it is a `Format`, such as ImageFormat, and otherwise null.
  template <typename Format>
  [[nodiscard]] const Format* format_if() const {
    const auto* typed = dynamic_cast<const ModalityWith<Format>*>(modality.get());
    return typed != nullptr ? &typed->format() : nullptr;
  }
  /// For a speech model, returns the language model alone. Its tensors keep their ids.
  [[nodiscard]] ModelSource language_model() const;

  /// Throws InputError for a missing or unsupported model. If model.lora.adapter is set, that adapter completes
  /// `spec.lora`.
  static ModelSource open(const ModelSettings& settings, const ProgressSink& progress);

  /// Opens the model of the run whose model/ folder is `copy`, for a run that starts from one of its checkpoints. It
  /// continues the parent's adapter if both have LoRA. `weights` or `adapter` then names the parent, until an export
  /// takes its place.
  static ModelSource open_child(const ModelSettings& settings, const ModelSource& parent,
                                const std::filesystem::path& copy, const ProgressSink& progress);

  /// Gives an image model one output per class. A preset has no classes until then.
  void set_classes(const std::vector<std::string>& classes);

  /// Writes the configs, and the tokenizer or preprocessor files, in Hugging Face's layout.
  void save(const std::filesystem::path& folder) const;

  /// Replaces `folder` with a copy for open_run_copy(), which is unaffected by later changes to the original. Weights
  /// that are kept beside `folder` are recorded by a relative path, so that they move with the run.
  void keep(const std::filesystem::path& folder) const;
  /// Opens a run's copy. `settings` are the run's, and include what its adapter supplied.
  static ModelSource open_run_copy(const ModelSettings& settings, const std::filesystem::path& folder);
};

bool is_preset(const std::string& source);

/// Resolves a model name in a speech export: a hub name, or a path that starts with a dot and is relative to `folder`.
std::string model_named_in(const std::filesystem::path& folder, const std::string& name);

}  // namespace trainyard
