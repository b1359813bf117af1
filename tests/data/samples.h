#pragma once

#include <string>

#include "data/dataset.h"
#include "recipe/recipe.h"
#include "support/scratch.h"

namespace trainyard::testing {

/// The presets' byte tokenizer, with ChatML.
inline const TextFormat& byte_format() {
  static const TextFormat kFormat = TextFormat::load(std::nullopt, "auto");
  return kFormat;
}

inline Dataset load_file(const std::string& name, const std::string& content, Recipe recipe = {}) {
  Scratch scratch;
  recipe.data.train = {scratch.write(name, content)};
  return Dataset::load(recipe, Split::kTrain, byte_format(), {});
}

}  // namespace trainyard::testing
