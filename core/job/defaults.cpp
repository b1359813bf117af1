#include "job/defaults.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "data/order.h"

namespace trainyard {
namespace {

template <typename Member, typename Value>
void choose(Job& job, const char* key, Member& member, Value value, std::string reason) {
  member = std::move(value);
  job.defaults.push_back({key, std::move(reason)});
}

std::int64_t power_of_two_in(std::int64_t number) {
  return static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(number)));
}

void choose_window(Job& job, const ProgressSink& progress) {
  constexpr std::int64_t kLongest = 1024;
  constexpr std::int64_t kShortest = 32;
  constexpr std::int64_t kEnoughWindows = 64;
  std::int64_t& length = job.recipe.data.max_length;
  length = std::min(kLongest, job.model.spec.decoder().max_positions);
  const std::int64_t tokens = Dataset::load(job.recipe, Split::kTrain, job.model.format, progress).total_tokens();
  const std::int64_t shorter = std::max(kShortest, power_of_two_in(tokens / kEnoughWindows));
  choose(job, "data.max_length", length, std::min(length, shorter),
         shorter < length ? fmt::format("Short windows, so that {} tokens give enough steps.", tokens)
                          : fmt::format("The model's context length, up to {}.", kLongest));
}

/// Alpaca's is plain text that ends with the model's own end token, so it needs no token that a base model never met.
void choose_template(Job& job, const ProgressSink& progress) {
  const TextFormat format = job.model.text().with_template("alpaca");
  if (Dataset::load(job.recipe, Split::kTrain, format, progress).report().chats == 0) return;
  job.model.format = format;
  choose(job, "model.template", job.recipe.model.chat_template, "alpaca", "The model has no chat template of its own.");
}

/// About 100 steps or more, however few the samples. Large data gets large batches, whose gradients are less noisy.
void choose_batch_size(Job& job) {
  constexpr std::int64_t kEnoughSteps = 90;
  const std::int64_t samples = job.train.size();
  const std::int64_t most = std::clamp<std::int64_t>(std::llround(std::sqrt(samples)) / 4, 32, 128);
  const std::int64_t for_steps = samples * std::min<std::int64_t>(job.recipe.train.epochs, 3) / kEnoughSteps;
  const std::int64_t size = std::min(samples, power_of_two_in(std::clamp<std::int64_t>(for_steps, 2, most)));
  choose(job, "train.batch_size", job.recipe.train.batch_size, size,
         for_steps < most ? fmt::format("Small, so that {} samples give enough steps.", samples)
                          : fmt::format("It suits {} samples.", samples));
}

struct Rate {
  double value;
  std::string reason;
};

/// A short run needs larger steps to get as far. Adam's updates add up over a layer's inputs, so a wide model bears
/// less.
Rate adam_rate(const Job& job, std::int64_t steps) {
  const ModelSource& model = job.model;
  if (!model.reads_text())
    return is_preset(model.weights) ? Rate{1e-3, "For a convolutional network with fresh weights."}
                                    : Rate{1e-4, "For fine-tuning a convolutional network."};
  const auto width = static_cast<double>(model.spec.decoder().width);
  const bool trains_all = !model.spec.lora && !model.spec.has_frozen(ModelPart::kMain);
  if (is_preset(model.weights) && trains_all) {
    return {std::clamp(0.4 / width, 1.5e-4, 5e-3), fmt::format("For fresh weights of width {}.", width)};
  }
  const double usual = trains_all ? 2e-5 : 2e-4;
  const double most_gain = std::clamp(5 * std::sqrt(576 / width), 1.0, 5.0);
  const double gain =
      std::clamp(std::sqrt(1000 / static_cast<double>(std::max<std::int64_t>(steps, 1))), 1.0, most_gain);
  const char* kind = trains_all ? "full fine-tuning" : model.spec.lora ? "LoRA" : "an audio adapter";
  return {usual * gain,
          gain > 1 ? fmt::format("The usual one for {}, raised for a run of {} steps at width {}.", kind, steps, width)
                   : fmt::format("The usual one for {}.", kind)};
}

}  // namespace

void choose_data_defaults(Job& job, const ProgressSink& progress) {
  Recipe& recipe = job.recipe;
  if (!job.model.reads_text() || recipe.task == Task::kImage) return;
  if (const std::string date = job.model.text().printed_date(); !date.empty() && recipe.model.template_date == "auto") {
    choose(job, "model.template_date", recipe.model.template_date, date,
           "The template prints a date, which must not change within the run.");
  }
  if (recipe.task == Task::kSpeech && recipe.data.max_seconds == kAutomatic) {
    choose(job, "data.max_seconds", recipe.data.max_seconds, 30.0, "The most that Whisper hears at once.");
  }
  if (recipe.data.max_length == kAutomatic && recipe.task == Task::kPretrain) choose_window(job, progress);
  if (recipe.data.max_length == kAutomatic) {
    choose(job, "data.max_length", recipe.data.max_length, job.model.spec.decoder().max_positions,
           "The model's context length, so that samples stay whole.");
  }
  if (recipe.task == Task::kSft && recipe.model.chat_template == "auto" && !job.model.is_kept &&
      job.model.instead_of_template.empty() && !job.model.text().has_chat_template()) {
    choose_template(job, progress);
  }
}

void choose_training_defaults(Job& job) {
  Recipe& recipe = job.recipe;
  if (recipe.train.batch_size == kAutomatic) choose_batch_size(job);
  if (recipe.schedule.type == ScheduleType::kPiecewise) return;
  const std::int64_t steps = SampleOrder(job.train.size(), recipe).last_step();
  if (recipe.schedule.warmup_steps == kAutomatic && !recipe.schedule.warmup_ratio) {
    choose(job, "schedule.warmup_steps", recipe.schedule.warmup_steps, std::min<std::int64_t>(steps / 20, 1000),
           fmt::format("5% of the {} steps, up to 1000.", steps));
  }
  if (recipe.optimizer.lr != kAutomatic) return;
  // A step limit often ends a trial of a longer run, which should begin as that one will.
  Recipe whole = recipe;
  whole.train.max_steps = 0;
  Rate rate = adam_rate(job, SampleOrder(job.train.size(), whole).last_step());
  if (recipe.optimizer.type == OptimizerType::kSgd) {
    rate = {10 * rate.value, rate.reason + " SGD takes ten times Adam's."};
  }
  // To two digits, so that it can be typed again.
  choose(job, "optimizer.lr", recipe.optimizer.lr, Json::parse(fmt::format("{:.1e}", rate.value)).get<double>(),
         rate.reason);
}

}  // namespace trainyard
