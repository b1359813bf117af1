#include "recipe/import/deepspeed.h"

#include <fmt/format.h>

#include "base/error.h"
#include "recipe/settings.h"

namespace trainyard {
namespace {

constexpr const char* kTotalKey = "train.batch_size";
constexpr const char* kMicroKey = "train.micro_batch_size";

/// Returns whether the user gave the key a value. `auto` counts as not set.
bool is_set_by_user(const Recipe& recipe, const std::set<std::string>& explicit_keys, const std::string& key) {
  const Setting& setting = find_setting(key);
  // For parallel.placement, `auto` is an ordinary choice and counts as set.
  const bool auto_means_unset = !setting.automatic.empty() || default_setting(key) == "auto";
  return explicit_keys.contains(key) && !(auto_means_unset && setting.read(recipe) == "auto");
}

[[noreturn]] void throw_contradiction(const Recipe& recipe, const DeepSpeedConfig& config,
                                      const DeepSpeedConfig::Value& entry) {
  throw SettingError(entry.key,
                     fmt::format("{} contradicts {}, which has {}. Remove the setting from one of the two files.",
                                 get_setting(recipe, entry.key), config.file.string(), entry.statement));
}

void solve_batch_size(TrainSettings& train, const DeepSpeedConfig& config, std::int64_t ranks) {
  std::optional<std::int64_t> steps = config.accumulation.number;
  if (batch_size_depends_on_ranks(train)) {
    const std::int64_t per_rank = *train.micro_batch_size * steps.value_or(1);
    if (const double max_size = *find_setting(kTotalKey).range.max;
        static_cast<double>(per_rank) > max_size / static_cast<double>(ranks)) {
      throw FileError(config.file, fmt::format("The batch would have more than {} samples.", max_size));
    }
    train.batch_size = per_rank * ranks;
    return;
  }
  if (train.batch_size == kAutomatic) return;
  const std::optional<std::int64_t> micro = train.micro_batch_size;
  if (!micro && !steps) {
    if (config.micro.is_auto || config.accumulation.is_auto || !config.total.number) return;
    steps = 1;
  }
  const std::int64_t known = micro.value_or(1) * steps.value_or(1);
  const std::int64_t rest = train.batch_size / ranks / known;
  if (rest * known * ranks != train.batch_size || (micro && steps && rest != 1)) {
    const auto term = [](std::optional<std::int64_t> number) {
      return number ? std::to_string(*number) : "an integer";
    };
    throw FileError(
        config.file,
        fmt::format("train_batch_size must be train_micro_batch_size_per_gpu x gradient_accumulation_steps x "
                    "the data-parallel ranks, but {} is not {} x {} x {}. Change one of them, or parallel.ranks.",
                    train.batch_size, term(micro), term(steps), ranks));
  }
  if (!micro) train.micro_batch_size = rest;
}

}  // namespace

bool batch_size_depends_on_ranks(const TrainSettings& train) {
  return train.batch_size == kAutomatic && train.micro_batch_size;
}

void apply_deepspeed(Recipe& recipe, const DeepSpeedConfig& config, const std::set<std::string>& explicit_keys) {
  for (const DeepSpeedConfig::Value& entry : config.values) {
    const Setting& setting = find_setting(entry.key);
    if (!is_set_by_user(recipe, explicit_keys, entry.key)) {
      setting.write(recipe, entry.value);
    } else if (!entry.statement.empty() && setting.read(recipe) != entry.value) {
      throw_contradiction(recipe, config, entry);
    }
  }
  for (const DeepSpeedConfig::Value& entry : config.excluded) {
    if (find_setting(entry.key).read(recipe) != entry.value) continue;
    if (explicit_keys.contains(entry.key)) throw_contradiction(recipe, config, entry);
    set_setting(recipe, entry.key, default_setting(entry.key), {});
  }

  if (config.total.number || is_set_by_user(recipe, explicit_keys, kTotalKey)) return;
  if (!recipe.train.micro_batch_size && !config.total.is_auto && !config.micro.is_auto) {
    throw FileError(config.file,
                    "The config needs train_batch_size or train_micro_batch_size_per_gpu, unless the recipe sets "
                    "train.batch_size.");
  }
}

std::vector<std::string> finalize_deepspeed(Recipe& recipe, const DeepSpeedConfig& config) {
  solve_batch_size(recipe.train, config, recipe.parallel.ranks.value() / recipe.parallel.stages());
  recipe.deepspeed.clear();
  std::vector<std::string> notices = config.notices;
  if (recipe.train.batch_size == kAutomatic && config.accumulation.number > 1) {
    notices.push_back(config.file.filename().string() +
                      ": gradient_accumulation_steps has no effect here, since both batch sizes are auto. To choose "
                      "the batch size, set train.batch_size or train.micro_batch_size.");
  }
  for (const DeepSpeedConfig::Value& entry : config.values) {
    if (entry.notice.empty() || find_setting(entry.key).read(recipe) != entry.value) continue;
    notices.push_back(fmt::format("{}: {}", config.file.filename().string(), entry.notice));
  }
  return notices;
}

std::set<std::string> keys_set_by(const DeepSpeedConfig& config) {
  std::set<std::string> keys;
  if (config.total.number || config.micro.number || config.accumulation.number) keys = {kTotalKey, kMicroKey};
  for (const DeepSpeedConfig::Value& entry : config.values) keys.insert(entry.key);
  return keys;
}

}  // namespace trainyard
