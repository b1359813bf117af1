#include <fmt/format.h>

#include <algorithm>
#include <iostream>

#include "base/error.h"
#include "base/wording.h"
#include "commands.h"
#include "hub/model_folder.h"
#include "plan/job.h"
#include "recipe/reference.h"
#include "recipe/settings.h"
#include "recipe/yaml.h"
#include "run/run_folder.h"
#include "terminal/progress_line.h"

namespace trainyard::cli {
namespace {

Job describe_job(const Arguments& arguments) {
  ProgressLine line;
  const Recipe recipe = read_recipe(arguments.subject, arguments.overrides);
  Job job = prepare_job(recipe, ModelSource::open(recipe.model, line.sink()), line.sink());
  for (const std::string& notice : job.notices) line.say("note: " + notice);
  return job;
}

Json plan_json(const Job& job) {
  const MemoryEstimate& memory = job.plan.memory;
  Json json = {{"steps", job.plan.steps},
               {"parameters", job.plan.parameters},
               {"trainable_parameters", job.plan.trainable_parameters},
               {"peak_bytes_per_rank", memory.total()},
               {"parts",
                {{"weights", memory.weights},
                 {"gradients", memory.gradients},
                 {"optimizer", memory.optimizer},
                 {"activations", memory.activations},
                 {"buffers", memory.buffers}}},
               {"checkpoint_bytes", job.plan.checkpoint_bytes},
               {"samples", job.train.size()},
               {"tokens", job.train.total_tokens()},
               {"validation_samples", job.validation ? job.validation->size() : 0}};
  for (const std::string key : {"parallel.device", "parallel.ranks", "parallel.zero", "train.precision"}) {
    json[key.substr(key.find('.') + 1)] = find_setting(key).read(job.recipe);
  }
  json["notices"] = job.notices;
  return json;
}

void print_plan(const Job& job) {
  const auto row = [](const char* label, const std::string& text) {
    std::cout << fmt::format("{:<12}{}\n", label, text);
  };
  const auto count = [](std::int64_t number) { return describe_count(static_cast<double>(number)); };
  const auto value = [&](const char* key) { return get_setting(job.recipe, key); };
  const Plan& plan = job.plan;
  row("Model", fmt::format("{}: {} parameters, {} trained", value("model.source"), count(plan.parameters),
                           count(plan.trainable_parameters)));
  row("Data", fmt::format("{} samples, {} tokens, the longest {}", job.train.size(), count(job.train.total_tokens()),
                          job.train.longest()));
  if (job.validation) row("Validation", fmt::format("{} samples", job.validation->size()));
  row("Steps", fmt::format("{}, of {} samples each", plan.steps, value("train.batch_size")));
  row("Layout", fmt::format("{} on {}, ZeRO {}, {}",
                            job.recipe.parallel.ranks == 1 ? "1 rank" : value("parallel.ranks") + " ranks",
                            value("parallel.device"), value("parallel.zero"), value("train.precision")));
  row("Memory", fmt::format("about {} a rank: weights {}, gradients {}, optimizer {}, activations {}, buffers {}",
                            describe_bytes(plan.memory.total()), describe_bytes(plan.memory.weights),
                            describe_bytes(plan.memory.gradients), describe_bytes(plan.memory.optimizer),
                            describe_bytes(plan.memory.activations), describe_bytes(plan.memory.buffers)));
  row("Checkpoint", describe_bytes(plan.checkpoint_bytes));
  row("Run folder", value("output") + (holds_run(job.recipe.output) ? " (already holds a run)" : ""));
}

std::string marked_text(const TextFormat& format, const LabelledTokens& sample) {
  const auto has_loss = [&](std::size_t index) { return index > 0 && sample.labels[index] != kNoLoss; };
  std::string text;
  for (std::size_t start = 0, end = 0; start < sample.input_ids.size(); start = end) {
    while (end < sample.input_ids.size() && has_loss(end) == has_loss(start)) ++end;
    const std::string piece = format.decode(std::span(sample.input_ids).subspan(start, end - start));
    text += has_loss(start) ? "⟦" + piece + "⟧" : piece;
  }
  return text;
}

}  // namespace

void check(const Arguments& arguments) {
  Job job = describe_job(arguments);
  if (!holds_run(job.recipe.output)) require_free_output(job.recipe.output);
  // Weights on the hub are not worth a download here.
  if (std::filesystem::is_directory(job.model.weights)) fetch_weights(job.model, {});
  if (arguments.json) {
    std::cout << json_line(plan_json(job)) << "\n";
  } else {
    print_plan(job);
  }
}

void preview(const Arguments& arguments) {
  if (arguments.rows < 1) throw InputError("--rows takes a number from 1.");
  const Job job = describe_job(arguments);
  for (std::int64_t index = 0; index < std::min(arguments.rows, job.train.size()); ++index) {
    const LabelledTokens sample = job.train.sample(index);
    if (arguments.json) {
      std::cout << json_line({{"input_ids", sample.input_ids}, {"labels", sample.labels}}) << "\n";
    } else {
      std::cout << fmt::format("--- Sample {} of {}: {} tokens, loss on {} in ⟦ ⟧\n{}\n", index + 1, job.train.size(),
                               job.train.length(index), job.train.supervised_tokens(index),
                               marked_text(job.model.text, sample));
    }
  }
}

void download(const Arguments& arguments) {
  ProgressLine line;
  const auto folder = find_model_folder("model.source", arguments.subject, ModelFiles::kAll, line.sink());
  line.clear();
  std::cout << folder.string() << "\n";
}

void list_settings(const Arguments& arguments) {
  if (arguments.schema) {
    std::cout << json_document(recipe_schema());
  } else {
    std::cout << (arguments.markdown ? settings_markdown() : settings_text());
  }
}

}  // namespace trainyard::cli
