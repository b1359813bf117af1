#include <fmt/format.h>

#include <algorithm>
#include <iostream>

#include "base/error.h"
#include "commands.h"
#include "data/paths.h"
#include "plan/device_choice.h"
#include "recipe/import/deepspeed.h"
#include "recipe/import/mooer_config.h"
#include "recipe/settings.h"
#include "recipe/settings_file.h"
#include "recipe/values.h"
#include "recipe/yaml/recipe_yaml.h"

namespace trainyard::cli {
namespace {

void report(const std::vector<std::string>& notices) {
  for (const std::string& notice : notices) std::cerr << "note: " << notice << "\n";
}

std::set<std::string> keys_of(const std::vector<std::string>& overrides) {
  std::set<std::string> keys;
  for (const std::string& change : overrides) keys.insert(change.substr(0, change.find('=')));
  return keys;
}

void settle(Recipe& recipe, const DeepSpeedConfig& config) {
  if (!recipe.parallel.ranks) {
    Recipe here{.parallel = recipe.parallel};
    resolve_for_hardware(here, Hardware::detect());
    recipe.parallel.ranks = here.parallel.ranks;
  }
  if (is_batch_by_ranks(recipe.train)) {
    std::cout << fmt::format("# The batch size is that of parallel.ranks={}. Add that setting to count others.\n",
                             *recipe.parallel.ranks);
  }
  report(settle_deepspeed(recipe, config));
}

void print(const Recipe& recipe, const std::set<std::string>& keys) {
  std::cout << recipe_to_yaml(
      recipe, [&](const Setting& setting) { return keys.contains(setting.key) && setting.read(recipe) != "auto"; });
}

void import_deepspeed(const Arguments& arguments) {
  std::vector<std::string> overrides = arguments.overrides;
  overrides.push_back("deepspeed=" + arguments.subject);
  Recipe recipe = partial_recipe(overrides);
  const DeepSpeedConfig config = read_deepspeed_config(recipe.deepspeed);
  std::set<std::string> keys = keys_decided_by(config);
  if (is_batch_by_ranks(recipe.train)) keys.insert({"train.batch_size", "train.micro_batch_size"});
  settle(recipe, config);
  print(recipe, keys);
}

/// MooER's loader forms batches of batch_size_training, whatever the DeepSpeed config believes.
DeepSpeedConfig deepspeed_of_mooer(const std::filesystem::path& file, std::optional<std::int64_t> micro_batch_size) {
  std::error_code unreadable;
  if (!std::filesystem::exists(file, unreadable)) {
    throw FileError(file, "This DeepSpeed config, which has the learning rate, is missing. Add deepspeed=FILE.");
  }
  DeepSpeedConfig config = read_deepspeed_config(file);
  if (config.micro.number && config.micro.number != micro_batch_size) {
    config.notices.push_back(fmt::format(
        "{}: batch_size_training takes the place of its micro-batch size, as in MooER.", file.filename().string()));
    std::erase_if(config.values, [](const DeepSpeedConfig::Value& value) {
      return value.key == "train.micro_batch_size" || value.key == "train.batch_size";
    });
    config.total = {};
  }
  return config;
}

void import_mooer(const Arguments& arguments) {
  constexpr std::string_view kDeepSpeed = "deepspeed=";
  const std::set<std::string> stated = keys_of(arguments.overrides);
  auto [overrides, notices] = MooerConfig::parse(read_settings_file(arguments.subject), arguments.subject, stated);
  overrides.insert(overrides.end(), arguments.overrides.begin(), arguments.overrides.end());
  std::string deepspeed;
  for (const std::string& change : overrides) {
    if (change.starts_with(kDeepSpeed)) deepspeed = change.substr(kDeepSpeed.size());
  }
  std::erase_if(overrides, [&](const std::string& change) { return change.starts_with(kDeepSpeed); });
  Recipe recipe = partial_recipe(overrides);
  std::set<std::string> keys = keys_of(overrides);
  if (!deepspeed.empty()) {
    const DeepSpeedConfig config = deepspeed_of_mooer(resolve_path(deepspeed, "."), recipe.train.micro_batch_size);
    apply_deepspeed(recipe, config, keys);
    settle(recipe, config);
    keys.merge(keys_decided_by(config));
    // MooER's save_interval counts micro-batches.
    if (std::int64_t& every = recipe.checkpoint.every_steps; every > 0 && !stated.contains("checkpoint.every_steps")) {
      every = std::max<std::int64_t>(every / config.accumulation.number.value_or(1), 1);
    }
  }
  validate_recipe(recipe);
  report(notices);
  print(recipe, keys);
}

}  // namespace

void import_config(const Arguments& arguments) {
  if (extension(arguments.subject) == ".py") {
    import_mooer(arguments);
  } else {
    import_deepspeed(arguments);
  }
}

}  // namespace trainyard::cli
