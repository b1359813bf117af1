#pragma once

#include <filesystem>
#include <string>

#include "base/json.h"
#include "base/progress.h"
#include "plan/model_spec.h"
#include "recipe/recipe.h"
#include "text/text_format.h"

namespace trainyard {

/// All that the `model` settings name, short of the weights' values.
struct ModelSource {
  std::string name;     ///< The model.source setting.
  std::string weights;  ///< Where they are: a folder, a hub name, or the preset.
  Json config;
  Json generation_config = Json::object();
  ModelSpec spec;
  TextFormat text;

  /// Throws InputError for a model that is missing or not supported.
  static ModelSource open(const ModelSettings& settings, const ProgressSink& progress);

  /// Writes the configs, the tokenizer and the template as a Hugging Face folder has them.
  void save(const std::filesystem::path& folder) const;

  /// Replaces `folder` with a copy for open_kept(), which outlasts any change to the original and any newer revision.
  void keep(const std::filesystem::path& folder) const;
  static ModelSource open_kept(const ModelSettings& settings, const std::filesystem::path& folder);
};

bool is_preset(const std::string& source);

}  // namespace trainyard
