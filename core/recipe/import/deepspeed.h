#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "recipe/import/deepspeed_config.h"
#include "recipe/recipe.h"

// Applies a DeepSpeed config to a recipe. This takes two steps, because the batch size may depend on the number of
// ranks, which is known only later.

namespace trainyard {

/// Returns whether train.batch_size is micro-batch size x gradient accumulation steps x ranks. If the micro-batch size
/// is `auto` too, the batch size stays `auto` and is chosen from the data.
bool batch_size_depends_on_ranks(const TrainSettings& train);

/// Step 1: copies the config's settings into the recipe. Throws SettingError if one contradicts a key that the user set
/// (`explicit_keys`).
void apply_deepspeed(Recipe& recipe, const DeepSpeedConfig& config, const std::set<std::string>& explicit_keys);

/// Step 2, once parallel.ranks is known: solves the batch size equation and clears recipe.deepspeed, so that the recipe
/// no longer depends on the file. Returns notices. Throws InputError.
std::vector<std::string> finalize_deepspeed(Recipe& recipe, const DeepSpeedConfig& config);

/// Returns the keys that the two steps set.
std::set<std::string> keys_set_by(const DeepSpeedConfig& config);

}  // namespace trainyard
