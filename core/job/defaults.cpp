#include "job/defaults.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "data/order.h"
#include "modalities/text/text_modality.h"
#include "modalities/traits.h"
#include "recipe/settings.h"

namespace trainyard {
namespace {

/// Sets an `auto` setting, and records the reason.
template <typename Member, typename Value>
void choose(Job& job, const char* key, Member& member, Value value, std::string reason) {
  member = std::move(value);
  job.defaults.push_back({key, std::move(reason)});
}

std::int64_t floor_power_of_two(std::int64_t number) {
  return static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(number)));
}

/// The length of the windows that pretraining text is cut into.
void choose_window(Job& job, const ProgressSink& progress) {
  constexpr std::int64_t kMaxWindow = 1024;
  constexpr std::int64_t kMinWindow = 32;
  constexpr std::int64_t kMinWindowCount = 64;
  std::int64_t& length = job.recipe.data.max_length;
  length = std::min(kMaxWindow, job.model.spec.decoder().max_positions);
  const std::int64_t tokens = Dataset::load(job.recipe, Split::kTrain, *job.model.modality, progress).total_tokens();
  const std::int64_t shorter = std::max(kMinWindow, floor_power_of_two(tokens / kMinWindowCount));
  choose(job, "data.max_length", length, std::min(length, shorter),
         shorter < length ? fmt::format("Short windows, so that {} tokens give enough steps.", tokens)
                          : fmt::format("The model's context length, up to {}.", kMaxWindow));
}

void choose_max_length(Job& job, const ProgressSink& progress) {
  if (traits_of(job.recipe.task).is_completion()) {
    choose_window(job, progress);
    return;
  }
  choose(job, "data.max_length", job.recipe.data.max_length, job.model.spec.decoder().max_positions,
         "The model's context length, so that samples are not truncated.");
}

void choose_template_date(Job& job) {
  const std::string date = job.model.text().printed_date();
  if (date.empty()) return;
  choose(job, "model.template_date", job.recipe.model.template_date, date,
         "The template prints a date, which must not change during the run.");
}

/// The Alpaca template is plain text plus the model's EOS token, so it needs no special tokens that a base model never
/// saw.
void choose_template(Job& job, const ProgressSink& progress) {
  const TextFormat format = job.model.text().with_template("alpaca");
  if (Dataset::load(job.recipe, Split::kTrain, TextModality(format), progress).report().chats == 0) return;
  job.model.set_text(format);
  choose(job, "model.template", job.recipe.model.chat_template, "alpaca", "The model has no chat template of its own.");
}

/// Aims for about 100 steps or more, even with few samples. Large datasets get large batches, for less noisy gradients.
void choose_batch_size(Job& job) {
  constexpr std::int64_t kMinSteps = 90;
  const std::int64_t samples = job.train.size();
  // Each of GRPO's prompts becomes a whole group of completions.
  const std::int64_t per_sample = job.recipe.task == Task::kGrpo ? 4 : 1;
  const std::int64_t max_size = std::clamp<std::int64_t>(std::llround(std::sqrt(samples)) / 4, 32, 128) / per_sample;
  const std::int64_t for_steps = samples * std::min<std::int64_t>(job.recipe.train.epochs, 3) / kMinSteps;
  const std::int64_t size = std::min(samples, floor_power_of_two(std::clamp<std::int64_t>(for_steps, 2, max_size)));
  choose(job, "train.batch_size", job.recipe.train.batch_size, size,
         for_steps < max_size ? fmt::format("Small, so that {} samples give enough steps.", samples)
                              : fmt::format("Suitable for {} samples.", samples));
}

struct LearningRate {
  double value;
  std::string reason;
};

/// Preferences and rewards only adjust a model that already answers, and SFT's learning rate would wreck it. ORPO is
/// mostly SFT, and GRPO's samples follow the model, so those two tolerate more.
double share_of_sft_rate(Task task) {
  if (task == Task::kOrpo || task == Task::kGrpo) return 0.25;
  return is_preference(task) ? 0.05 : 1;
}

/// A short run needs a higher learning rate to get as far. Adam's updates add up over a layer's inputs, so a larger
/// hidden size tolerates less of an increase.
LearningRate adam_learning_rate(const Job& job, std::int64_t steps) {
  const ModelSource& model = job.model;
  if (!model.has_tokenizer()) {
    return is_preset(model.weights) ? LearningRate{1e-3, "For training a convolutional network from scratch."}
                                    : LearningRate{1e-4, "For fine-tuning a convolutional network."};
  }
  const auto hidden_size = static_cast<double>(model.spec.decoder().hidden_size);
  const bool trains_all = !model.spec.lora && !model.spec.has_frozen(ModelPart::kMain);
  if (is_preset(model.weights) && trains_all) {
    return {std::clamp(0.4 / hidden_size, 1.5e-4, 5e-3),
            fmt::format("For training from scratch at hidden size {}.", hidden_size)};
  }
  const double base_lr = (trains_all ? 2e-5 : 2e-4) * share_of_sft_rate(job.recipe.task);
  const double max_boost = std::clamp(5 * std::sqrt(576 / hidden_size), 1.0, 5.0);
  const double boost =
      std::clamp(std::sqrt(1000 / static_cast<double>(std::max<std::int64_t>(steps, 1))), 1.0, max_boost);
  std::string kind = trains_all ? "full fine-tuning" : model.spec.lora ? "LoRA" : "an audio adapter";
  if (!is_supervised(job.recipe.task)) kind += " with the task " + get_setting(job.recipe, "task");
  return {base_lr * boost,
          boost > 1 ? fmt::format("Typical for {}, and raised because the run has only {} steps (with hidden size {}).",
                                  kind, steps, hidden_size)
                    : fmt::format("Typical for {}.", kind)};
}

void choose_learning_rate(Job& job) {
  Recipe& recipe = job.recipe;
  // Ignore train.max_steps: it often ends a test of a longer run, and the test should use that run's learning rate.
  Recipe full_run = recipe;
  full_run.train.max_steps = 0;
  LearningRate lr = adam_learning_rate(job, SampleOrder(job.train.size(), full_run).last_step());
  if (recipe.optimizer.type == OptimizerType::kSgd) lr = {10 * lr.value, lr.reason + " Multiplied by 10 for SGD."};
  // Rounded to two significant digits, so that a user can type the exact value.
  choose(job, "optimizer.lr", recipe.optimizer.lr, Json::parse(fmt::format("{:.1e}", lr.value)).get<double>(),
         lr.reason);
}

void choose_warmup_steps(Job& job) {
  const std::int64_t steps = SampleOrder(job.train.size(), job.recipe).last_step();
  choose(job, "schedule.warmup_steps", job.recipe.schedule.warmup_steps, std::min<std::int64_t>(steps / 20, 1000),
         fmt::format("5% of the {} steps, up to 1000.", steps));
}

}  // namespace

void choose_data_defaults(Job& job, const ProgressSink& progress) {
  Recipe& recipe = job.recipe;
  const ModalityTraits& traits = traits_of(recipe.task);
  const bool has_tokens = job.model.has_tokenizer() && traits.has_tokens;
  if (has_tokens && recipe.model.template_date == "auto") choose_template_date(job);
  for (const ResolvedDefault& resolved : apply_default_rules(recipe)) job.defaults.push_back(resolved);
  if (!has_tokens) return;
  job.model.use_system(recipe);
  if (recipe.data.max_length == kAutomatic) choose_max_length(job, progress);
  if (traits.is_chat() && recipe.model.chat_template == "auto" && !job.model.is_run_copy &&
      job.model.instead_of_template.empty() && !job.model.text().has_chat_template()) {
    choose_template(job, progress);
  }
}

void choose_training_defaults(Job& job) {
  const Recipe& recipe = job.recipe;
  if (recipe.train.batch_size == kAutomatic) choose_batch_size(job);
  if (recipe.schedule.type == ScheduleType::kPiecewise) return;
  if (recipe.schedule.warmup_steps == kAutomatic && !recipe.schedule.warmup_ratio) choose_warmup_steps(job);
  if (recipe.optimizer.lr == kAutomatic) choose_learning_rate(job);
}

}  // namespace trainyard
