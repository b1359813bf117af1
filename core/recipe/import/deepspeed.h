#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "recipe/import/deepspeed_config.h"
#include "recipe/recipe.h"

// A DeepSpeed config enters a recipe in two steps, because its batch size may depend on ranks that are counted later.

namespace trainyard {

/// Whether train.batch_size follows from the micro-batch size, the accumulation and the ranks. With the micro-batch
/// size open too it stays automatic, and follows the data.
bool is_batch_by_ranks(const TrainSettings& train);

/// Fills in the config's settings. Throws SettingError if it contradicts one of the `stated` keys, which are those that
/// the user has set.
void apply_deepspeed(Recipe& recipe, const DeepSpeedConfig& config, const std::set<std::string>& stated);

/// Once parallel.ranks is known: applies the batch rule and empties recipe.deepspeed, so that the recipe no longer
/// depends on the file. Returns the notices. Throws InputError.
std::vector<std::string> settle_deepspeed(Recipe& recipe, const DeepSpeedConfig& config);

/// The keys that those two decide.
std::set<std::string> keys_decided_by(const DeepSpeedConfig& config);

}  // namespace trainyard
