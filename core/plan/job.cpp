#include "plan/job.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/wording.h"
#include "data/order.h"
#include "plan/base_weights.h"
#include "plan/hardware.h"

namespace trainyard {
namespace {

void check_samples(Job& job, const Dataset& samples, const std::string& key) {
  const Decoder& decoder = job.model.spec.decoder;
  if (samples.largest_token() >= decoder.vocabulary) {
    throw SettingError(key, fmt::format("The data holds the token id {}, but the model knows only {} tokens. Use the "
                                        "model's own tokenizer.",
                                        samples.largest_token(), decoder.vocabulary));
  }
  if (samples.longest() > decoder.max_positions) {
    const std::string problem = fmt::format("{} has a sample of {} tokens, but the model has {} positions.", key,
                                            samples.longest(), decoder.max_positions);
    // Rotary positions go on past the trained ones; learned positions end.
    if (decoder.rotary_frequencies.empty()) {
      throw SettingError("data.max_length", fmt::format("{} Use {} or less.", problem, decoder.max_positions));
    }
    job.notices.push_back(problem);
  }
  for (std::string& notice : samples.notices()) job.notices.push_back(std::move(notice));
}

void check_prompts(const Job& job) {
  for (const std::string& prompt : job.recipe.generate.prompts) {
    const auto problem =
        prompt_problem(encode_question(job.model.text, job.recipe.task, prompt), job.model.spec.decoder);
    if (problem) throw SettingError("generate.prompts", *problem);
  }
}

std::int64_t count_steps(const Job& job) {
  const std::int64_t steps = SampleOrder(job.train.size(), job.recipe).last_step();
  if (steps == 0) {
    throw SettingError("data.drop_last",
                       fmt::format("The {} samples do not fill one batch of {}, so there would be no step. Turn it "
                                   "off, or lower train.batch_size.",
                                   job.train.size(), job.recipe.train.batch_size));
  }
  return steps;
}

void add_notices(Job& job, std::int64_t capacity) {
  const Recipe& recipe = job.recipe;
  if (recipe.task == Task::kSft && recipe.model.chat_template == "auto" && !job.model.text.has_chat_template()) {
    job.notices.emplace_back(
        "The model has no chat template, so prompts and replies are joined as they are. model.template chooses one.");
  }
  if (job.plan.model.decoder.attention_dropout > 0) {
    job.notices.emplace_back("The model's dropout inside attention is off, so that every layout gives one gradient.");
  }
  if (recipe.schedule.warmup_steps >= job.plan.steps) {
    job.notices.push_back(
        fmt::format("The warm-up of {} steps outlasts the run of {}, so the rate never reaches optimizer.lr.",
                    recipe.schedule.warmup_steps, job.plan.steps));
  }
  if (job.plan.memory.total() > capacity) {
    job.notices.push_back(fmt::format("Each rank needs about {} but has {}. LoRA or train.recompute need less.",
                                      describe_bytes(job.plan.memory.total()), describe_bytes(capacity)));
  }
}

}  // namespace

void fetch_weights(ModelSource& model, const ProgressSink& progress) {
  if (!is_preset(model.weights)) model.weights = BaseWeights(model.weights, model.spec, progress).folder();
}

std::string frozen_fingerprint(const Recipe& recipe, const ModelSource& model, const ProgressSink& progress) {
  if (!model.spec.lora) return {};
  // A preset's are drawn anew from the seed at every start.
  if (is_preset(model.weights)) return fmt::format("{} seed {}", model.weights, recipe.train.seed);
  return BaseWeights(model.weights, model.spec, progress).fingerprint();
}

std::vector<Token> encode_question(const TextFormat& text, Task task, const std::string& prompt) {
  if (task == Task::kPretrain) return text.encode(prompt, true);
  return text.encode_prompt(Json::array({{{"role", "user"}, {"content", prompt}}}));
}

std::optional<std::string> prompt_problem(const std::vector<Token>& prompt, const Decoder& decoder) {
  if (prompt.empty() || std::ssize(prompt) >= decoder.max_positions) {
    return fmt::format("A prompt has {} tokens. This model takes 1 to {}.", prompt.size(), decoder.max_positions - 1);
  }
  if (std::ranges::max(prompt) >= decoder.vocabulary) return "A prompt holds a token that the model does not know.";
  return std::nullopt;
}

Job prepare_job(Recipe recipe, ModelSource model, const ProgressSink& progress) {
  const Hardware hardware = Hardware::detect();
  resolve_for_hardware(recipe, hardware);
  Job job{.recipe = recipe, .model = std::move(model)};

  job.train = Dataset::load(recipe, Split::kTrain, job.model.text, progress);
  check_samples(job, job.train, "data.train");
  if (!recipe.data.validation.empty()) {
    job.validation = Dataset::load(recipe, Split::kValidation, job.model.text, progress);
    check_samples(job, *job.validation, "data.validation");
  }
  check_prompts(job);

  const Workload workload{count_steps(job), job.train.longest(), bytes_per_rank(recipe, hardware)};
  job.plan = make_plan(recipe, job.model.spec, workload);
  add_notices(job, workload.bytes_per_rank);
  return job;
}

}  // namespace trainyard
