#pragma once

#include <string>

#include "data/dataset.h"
#include "modalities/text/text_modality.h"
#include "recipe/recipe.h"
#include "support/scratch.h"

namespace trainyard::testing {

/// The presets' byte tokenizer, with ChatML.
inline const TextFormat& byte_format() {
  static const TextFormat kFormat = TextFormat::load(std::nullopt, "auto");
  return kFormat;
}

/// With the maximum length that prepare_job() would choose for a preset.
inline Dataset load_text(Recipe recipe, Split split = Split::kTrain) {
  if (recipe.data.max_length == kAutomatic) recipe.data.max_length = 1024;
  return Dataset::load(recipe, split, TextModality(byte_format()), {});
}

inline Dataset load_file(const std::string& name, const std::string& content, Recipe recipe = {}) {
  Scratch scratch;
  recipe.data.train = {scratch.write(name, content)};
  return load_text(recipe);
}

}  // namespace trainyard::testing
