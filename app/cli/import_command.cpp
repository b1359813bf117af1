#include <fmt/format.h>

#include <iostream>

#include "commands.h"
#include "plan/hardware.h"
#include "recipe/deepspeed.h"
#include "recipe/settings.h"
#include "recipe/yaml.h"

namespace trainyard::cli {

void import_config(const Arguments& arguments) {
  std::vector<std::string> overrides = arguments.overrides;
  overrides.push_back("deepspeed=" + arguments.subject);
  Recipe recipe = partial_recipe(overrides);
  const DeepSpeedConfig config = read_deepspeed_config(recipe.deepspeed);
  if (!recipe.parallel.ranks) {
    Recipe here{.parallel = recipe.parallel};
    resolve_for_hardware(here, Hardware::detect());
    recipe.parallel.ranks = here.parallel.ranks;
  }
  if (recipe.train.batch_size == kBatchByRanks) {
    std::cout << fmt::format("# The batch size is that of parallel.ranks={}. Add that setting to count others.\n",
                             *recipe.parallel.ranks);
  }
  for (const std::string& notice : settle_deepspeed(recipe, config)) std::cerr << "note: " << notice << "\n";

  const std::set<std::string> keys = keys_decided_by(config);
  std::cout << recipe_to_yaml(
      recipe, [&](const Setting& setting) { return keys.contains(setting.key) && setting.read(recipe) != "auto"; });
}

}  // namespace trainyard::cli
