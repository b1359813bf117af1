#pragma once

#include <filesystem>
#include <optional>

#include "base/json.h"
#include "base/progress.h"
#include "plan/model_spec.h"
#include "recipe/recipe.h"
#include "text/text_format.h"

namespace trainyard {

/// All that the `model` settings name, short of the weights.
struct ModelSource {
  std::optional<std::filesystem::path> folder;  ///< Empty for a preset, whose weights are drawn fresh.
  Json config;
  ModelSpec spec;
  TextFormat text;
};

bool is_preset(const std::string& source);

/// Throws InputError for a model that is missing or not supported.
ModelSource open_model_source(const ModelSettings& settings, const ProgressSink& progress);

}  // namespace trainyard
