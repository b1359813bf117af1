#include <fmt/format.h>

#include <algorithm>
#include <iostream>

#include "base/error.h"
#include "base/messages.h"
#include "commands.h"
#include "data/io/paths.h"
#include "plan/device_choice.h"
#include "recipe/import/deepspeed.h"
#include "recipe/import/mooer_config.h"
#include "recipe/settings.h"
#include "recipe/settings_file.h"
#include "recipe/values.h"
#include "recipe/yaml/recipe_yaml.h"

namespace trainyard::cli {
namespace {

void print_notices(const std::vector<std::string>& notices) {
  for (const std::string& notice : notices) print_notice(notice);
}

std::set<std::string> keys_of(const std::vector<std::string>& overrides) {
  std::set<std::string> keys;
  for (const std::string& assignment : overrides) keys.insert(assignment.substr(0, assignment.find('=')));
  return keys;
}

void finalize(Recipe& recipe, const DeepSpeedConfig& config) {
  if (!recipe.parallel.ranks) {
    Recipe here{.parallel = recipe.parallel};
    resolve_for_hardware(here, Hardware::detect());
    recipe.parallel.ranks = here.parallel.ranks;
  }
  if (batch_size_depends_on_ranks(recipe.train)) {
    std::cout << fmt::format(
        "# The batch size assumes parallel.ranks={}. Pass that setting for another number of ranks.\n",
        *recipe.parallel.ranks);
  }
  print_notices(finalize_deepspeed(recipe, config));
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
  std::set<std::string> keys = keys_set_by(config);
  if (batch_size_depends_on_ranks(recipe.train)) keys.insert({"train.batch_size", "train.micro_batch_size"});
  finalize(recipe, config);
  print(recipe, keys);
}

/// MooER's data loader uses batch_size_training as the micro-batch size, whatever the DeepSpeed config says.
DeepSpeedConfig deepspeed_of_mooer(const std::filesystem::path& file, std::optional<std::int64_t> micro_batch_size) {
  std::error_code ignored;
  if (!std::filesystem::exists(file, ignored)) {
    throw FileError(file, "This DeepSpeed config is missing, and the learning rate comes from it. Add deepspeed=FILE.");
  }
  DeepSpeedConfig config = read_deepspeed_config(file);
  if (config.micro.number && config.micro.number != micro_batch_size) {
    config.notices.push_back(fmt::format("{}: batch_size_training overrides this file's micro-batch size, as in MooER.",
                                         file.filename().string()));
    std::erase_if(config.values, [](const DeepSpeedConfig::Value& value) {
      return value.key == "train.micro_batch_size" || value.key == "train.batch_size";
    });
    config.total = {};
  }
  return config;
}

void import_mooer(const Arguments& arguments) {
  constexpr std::string_view kDeepSpeed = "deepspeed=";
  const std::set<std::string> explicit_keys = keys_of(arguments.overrides);
  auto [overrides, notices] =
      MooerConfig::parse(read_settings_file(arguments.subject), arguments.subject, explicit_keys);
  overrides.insert(overrides.end(), arguments.overrides.begin(), arguments.overrides.end());
  std::string deepspeed;
  for (const std::string& assignment : overrides) {
    if (assignment.starts_with(kDeepSpeed)) deepspeed = assignment.substr(kDeepSpeed.size());
  }
  std::erase_if(overrides, [&](const std::string& assignment) { return assignment.starts_with(kDeepSpeed); });
  Recipe recipe = partial_recipe(overrides);
  std::set<std::string> keys = keys_of(overrides);
  if (!deepspeed.empty()) {
    const DeepSpeedConfig config = deepspeed_of_mooer(resolve_path(deepspeed, "."), recipe.train.micro_batch_size);
    apply_deepspeed(recipe, config, keys);
    finalize(recipe, config);
    keys.merge(keys_set_by(config));
    // MooER's save_interval counts micro-batches.
    if (std::int64_t& every = recipe.checkpoint.every_steps;
        every > 0 && !explicit_keys.contains("checkpoint.every_steps")) {
      every = std::max<std::int64_t>(every / config.accumulation.number.value_or(1), 1);
    }
  }
  validate_recipe(recipe);
  print_notices(notices);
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
