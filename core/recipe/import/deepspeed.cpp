#include "recipe/import/deepspeed.h"

#include <fmt/format.h>

#include "base/error.h"
#include "recipe/settings.h"

namespace trainyard {
namespace {

constexpr const char* kTotalKey = "train.batch_size";
constexpr const char* kMicroKey = "train.micro_batch_size";

/// A recipe's `auto` leaves the value open, as if the key were not there.
bool decides(const Recipe& recipe, const std::set<std::string>& stated, const std::string& key) {
  const Setting& setting = find_setting(key);
  // That of parallel.placement is a choice like its others.
  const bool has_open_value = !setting.automatic.empty() || default_setting(key) == "auto";
  return stated.contains(key) && !(has_open_value && setting.read(recipe) == "auto");
}

[[noreturn]] void refuse_contradiction(const Recipe& recipe, const DeepSpeedConfig& config,
                                       const DeepSpeedConfig::Value& theirs) {
  throw SettingError(theirs.key, fmt::format("{} contradicts {}, which has {}. Leave it out of one of them.",
                                             get_setting(recipe, theirs.key), config.file.string(), theirs.statement));
}

void apply_batch_rule(TrainSettings& train, const DeepSpeedConfig& config, std::int64_t ranks) {
  std::optional<std::int64_t> steps = config.accumulation.number;
  if (is_batch_by_ranks(train)) {
    const std::int64_t each = *train.micro_batch_size * steps.value_or(1);
    if (const double most = *find_setting(kTotalKey).range.max;
        static_cast<double>(each) > most / static_cast<double>(ranks)) {
      throw FileError(config.file, fmt::format("The batch would have more than {} samples.", most));
    }
    train.batch_size = each * ranks;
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
      return number ? std::to_string(*number) : "a whole number";
    };
    throw FileError(
        config.file,
        fmt::format("train_batch_size must be train_micro_batch_size_per_gpu x gradient_accumulation_steps x "
                    "the data-parallel ranks, but {} is not {} x {} x {}. Change one, or parallel.ranks.",
                    train.batch_size, term(micro), term(steps), ranks));
  }
  if (!micro) train.micro_batch_size = rest;
}

}  // namespace

bool is_batch_by_ranks(const TrainSettings& train) { return train.batch_size == kAutomatic && train.micro_batch_size; }

void apply_deepspeed(Recipe& recipe, const DeepSpeedConfig& config, const std::set<std::string>& stated) {
  for (const DeepSpeedConfig::Value& theirs : config.values) {
    const Setting& setting = find_setting(theirs.key);
    if (!decides(recipe, stated, theirs.key)) {
      setting.write(recipe, theirs.value);
    } else if (!theirs.statement.empty() && setting.read(recipe) != theirs.value) {
      refuse_contradiction(recipe, config, theirs);
    }
  }
  for (const DeepSpeedConfig::Value& theirs : config.excluded) {
    if (find_setting(theirs.key).read(recipe) != theirs.value) continue;
    if (stated.contains(theirs.key)) refuse_contradiction(recipe, config, theirs);
    set_setting(recipe, theirs.key, default_setting(theirs.key), {});
  }

  if (config.total.number || decides(recipe, stated, kTotalKey)) return;
  if (!recipe.train.micro_batch_size && !config.total.is_auto && !config.micro.is_auto) {
    throw FileError(config.file,
                    "This needs train_batch_size or train_micro_batch_size_per_gpu, unless the recipe sets "
                    "train.batch_size.");
  }
}

std::vector<std::string> settle_deepspeed(Recipe& recipe, const DeepSpeedConfig& config) {
  apply_batch_rule(recipe.train, config, recipe.parallel.ranks.value() / recipe.parallel.stages());
  recipe.deepspeed.clear();
  std::vector<std::string> notices = config.notices;
  if (recipe.train.batch_size == kAutomatic && config.accumulation.number > 1) {
    notices.push_back(config.file.filename().string() +
                      ": gradient_accumulation_steps has no effect here, since both batch sizes are auto. To choose "
                      "the batch, set train.batch_size or train.micro_batch_size.");
  }
  for (const DeepSpeedConfig::Value& theirs : config.values) {
    if (theirs.remark.empty() || find_setting(theirs.key).read(recipe) != theirs.value) continue;
    notices.push_back(fmt::format("{}: {}", config.file.filename().string(), theirs.remark));
  }
  return notices;
}

std::set<std::string> keys_decided_by(const DeepSpeedConfig& config) {
  std::set<std::string> keys;
  if (config.total.number || config.micro.number || config.accumulation.number) keys = {kTotalKey, kMicroKey};
  for (const DeepSpeedConfig::Value& theirs : config.values) keys.insert(theirs.key);
  return keys;
}

}  // namespace trainyard
