// Parses the input as a DeepSpeed config and as a recipe. Any accepted recipe must round-trip through YAML.

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <string>

#include "base/error.h"
#include "recipe/import/deepspeed.h"
#include "recipe/settings.h"
#include "recipe/yaml/recipe_yaml.h"

namespace trainyard {
namespace {

Recipe from_config(const std::string& text) {
  const DeepSpeedConfig config = parse_deepspeed_config(text, "ds.json");
  Recipe recipe = partial_recipe({"model.source=a/b", "data.train=rows.jsonl", "parallel.ranks=2"});
  apply_deepspeed(recipe, config, {});
  finalize_deepspeed(recipe, config);
  validate_recipe(recipe);
  return recipe;
}

Recipe from_yaml(const std::string& text) {
  // The deepspeed key would let the fuzzer read arbitrary files.
  if (text.find("deepspeed") != std::string::npos) throw InputError("Not tried.");
  return parse_recipe(text, "/nonexistent");
}

void try_reader(Recipe (*read)(const std::string&), const std::string& text) {
  std::string stored;
  try {
    stored = recipe_to_yaml(read(text));
  } catch (const InputError&) {
    return;
  }
  if (recipe_to_yaml(parse_recipe(stored, "/nonexistent")) != stored) std::abort();
}

}  // namespace
}  // namespace trainyard

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string text(reinterpret_cast<const char*>(data), size);
  trainyard::try_reader(trainyard::from_config, text);
  trainyard::try_reader(trainyard::from_yaml, text);
  return 0;
}
