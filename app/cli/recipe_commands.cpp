#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <iostream>
#include <utility>

#include "base/error.h"
#include "base/format.h"
#include "base/messages.h"
#include "commands.h"
#include "describe_job.h"
#include "hub/model_folder.h"
#include "job/cpu_time.h"
#include "job/job.h"
#include "job/job_data.h"
#include "job/refusals.h"
#include "launch/prepare/starting_model.h"
#include "modalities/traits.h"
#include "plan/fit.h"
#include "plan/generation.h"
#include "plan/teacher_plan.h"
#include "printing.h"
#include "recipe/import/deepspeed.h"
#include "recipe/settings.h"
#include "recipe/yaml/recipe_yaml.h"
#include "recipe/yaml/reference.h"
#include "run/run_folder.h"
#include "terminal/progress_line.h"

namespace trainyard::cli {
namespace {

std::vector<std::size_t> stage_blocks(const Plan& plan) {
  std::vector<std::size_t> blocks;
  blocks.reserve(plan.stages.size());
  for (const Stage& stage : plan.stages) blocks.push_back(stage.end - stage.first);
  return blocks;
}

std::int64_t largest_chunk(const Plan& plan) {
  return std::ranges::max(plan.chunks, {}, &ChunkSpec::elements).elements;
}

const char* layout_name(const Plan& teacher) {
  constexpr std::array kNames = {"replicated", "sharded", "offloaded"};
  return kNames.at(static_cast<std::size_t>(layout_of(teacher)));
}

Json plan_json(const Job& job) {
  const Plan& plan = job.plan;
  const MemoryEstimate memory = plan.peak();
  const auto cpu_seconds = estimate_cpu_seconds(job);
  Json json = {{"steps", plan.steps},
               {"parameters", plan.parameters},
               {"trainable_parameters", plan.trainable_parameters},
               {"peak_bytes_per_rank", memory.total()},
               {"available_bytes_per_rank", plan.device.bytes},
               {"reserved_bytes_per_rank", plan.device.reserved_bytes},
               {"micro_batch_tokens", plan.heaviest_micro_batch},
               {"recomputed_layers", plan.recomputed_layers()},
               {"link_bytes_per_step", plan.step.link_bytes},
               {"estimated_step_seconds", plan.device.backend.is_gpu ? Json(plan.step.seconds) : Json()},
               {"estimated_cpu_seconds", cpu_seconds ? Json(*cpu_seconds) : Json()},
               {"parts",
                {{"weights", memory.weights},
                 {"gradients", memory.gradients},
                 {"optimizer", memory.optimizer},
                 {"teacher", memory.teacher},
                 {"activations", memory.activations},
                 {"buffers", memory.buffers},
                 {"snapshot", memory.snapshot},
                 {"overhead", memory.overhead()}}},
               {"generation_sequences", plan.generation.sequences},
               {"kv_cache_bytes_per_rank", kv_cache_bytes(plan)},
               {"host_bytes_per_rank", plan.host_bytes()},
               {"snapshot_bytes_per_rank", job.snapshot_bytes},
               {"least_device_budget", plan.min_budget()},
               {"fits", !job.memory_error},
               {"checkpoint_bytes", plan.checkpoint_bytes},
               {"chunks", plan.chunks.size()},
               {"largest_chunk", largest_chunk(plan)},
               {"stage_blocks", stage_blocks(plan)},
               {"samples", job.train.size()},
               {"tokens", job.train.total_tokens()},
               {"validation_samples", job.validation ? job.validation->size() : 0}};
  for (const std::string key : {"parallel.device", "parallel.ranks", "parallel.zero", "parallel.placement",
                                "parallel.pipeline", "train.precision"}) {
    json[key.substr(key.find('.') + 1)] = find_setting(key).read(job.recipe);
  }
  if (plan.teacher)
    json["teacher"] = {{"parameters", plan.teacher->parameters}, {"layout", layout_name(*plan.teacher)}};
  json["defaults"] = Json::object();
  for (const auto& [key, reason] : job.defaults) {
    json["defaults"][key] = {{"value", find_setting(key).read(job.recipe)}, {"reason", reason}};
  }
  json["misfit"] = job.memory_error ? Json(*job.memory_error) : Json();
  json.update(data_report(job));
  json["notices"] = job.notices;
  return json;
}

void print_step(const Job& job) {
  const Plan& plan = job.plan;
  const bool on_gpu = plan.device.backend.is_gpu;
  if (plan.step.link_bytes > 0) {
    const std::string speed = describe_bytes(static_cast<std::int64_t>(plan.device.speeds.link));
    print_row("Link", fmt::format("{} per step from each rank{}", describe_bytes(plan.step.link_bytes),
                                  on_gpu ? ", at an assumed " + speed + "/s" : ""));
  }
  if (!on_gpu) return;
  print_row("Step time", fmt::format("about {:.{}f} s, {} in total; estimated from the GPU's specifications",
                                     std::max(plan.step.seconds, 0.01), plan.step.seconds < 1 ? 2 : 1,
                                     describe_duration(plan.step.seconds * static_cast<double>(plan.steps))));
  if (job.recipe.task == Task::kGrpo) print_row("", "if every completion runs to objective.max_new_tokens");
}

void print_plan(const Job& job) {
  const auto count = [](std::int64_t number) { return describe_count(static_cast<double>(number)); };
  const auto value = [&](const char* key) { return get_setting(job.recipe, key); };
  const Plan& plan = job.plan;
  print_row("Model", fmt::format("{}: {} parameters, {} trainable", value("model.source"), count(plan.parameters),
                                 count(plan.trainable_parameters)));
  if (plan.teacher) {
    const bool is_plain = plan.sharding.ranks == 1 && !plan.teacher->sharding.weights;
    print_row("Teacher",
              fmt::format("{}: {} parameters, {}", value("objective.teacher"), count(plan.teacher->parameters),
                          is_plain ? "frozen" : fmt::format("frozen and {}", layout_name(*plan.teacher))));
  }
  print_row("Data", job.train.summary());
  for (const std::string& source : describe_sources(job)) print_row("", source);
  if (job.validation) print_row("Validation", fmt::format("{} samples", job.validation->size()));
  print_row("Steps", fmt::format("{}, with batch size {}", plan.steps, value("train.batch_size")));
  for (const char* label = "Defaults"; const auto& [key, reason] : job.defaults) {
    print_row(std::exchange(label, ""), fmt::format("{}={}. {}", key, get_setting(job.recipe, key), reason));
  }
  print_row("Layout", fmt::format("{} on {}, ZeRO {}, {}",
                                  job.recipe.parallel.ranks == 1 ? "1 rank" : value("parallel.ranks") + " ranks",
                                  value("parallel.device"), value("parallel.zero"), value("train.precision")));
  if (plan.stages.size() > 1) {
    print_row("Pipeline",
              fmt::format("{} stages, of {} blocks", plan.stages.size(), fmt::join(stage_blocks(plan), " + ")));
  }
  if (plan.device.backend.is_gpu) {
    const std::int64_t layers = plan.recomputed_layers();
    print_row("", fmt::format("micro-batches of up to {} {}, {} layer{} recomputed", plan.heaviest_micro_batch,
                              traits_of(job.recipe.task).unit_plural, layers == 0 ? "no" : std::to_string(layers),
                              layers > 1 ? "s" : ""));
  }
  print_step(job);
  const MemoryEstimate memory = plan.peak();
  print_row("Memory",
            fmt::format("about {} per rank: weights {}, gradients {}, optimizer {}, {}activations {}, buffers {}",
                        describe_bytes(memory.total()), describe_bytes(memory.weights),
                        describe_bytes(memory.gradients), describe_bytes(memory.optimizer),
                        plan.teacher ? fmt::format("teacher {}, ", describe_bytes(memory.teacher)) : "",
                        describe_bytes(memory.activations), describe_bytes(memory.buffers)));
  if (!plan.device.backend.is_gpu) {
    print_row("", fmt::format("checkpoint copy {}, overhead {}; {} available per rank", describe_bytes(memory.snapshot),
                              describe_bytes(memory.overhead()), describe_bytes(plan.device.bytes)));
  } else {
    print_row("", fmt::format("{} available for tensors, after reserving {} for CUDA, NCCL and the allocator",
                              describe_bytes(plan.device.bytes), describe_bytes(plan.device.reserved_bytes)));
  }
  if (const std::int64_t sequences = plan.generation.sequences; sequences > 0) {
    print_row("Generation", fmt::format("{} sequence{} at once per rank, with a KV cache of {} between steps",
                                        sequences, sequences > 1 ? "s" : "", describe_bytes(kv_cache_bytes(plan))));
  }
  if (plan.placement != Placement::kDevice || plan.host_bytes() > 0) {
    print_row("Host",
              fmt::format("{} more per rank, {}", describe_bytes(plan.host_bytes()),
                          plan.placement == Placement::kDevice ? "for the teacher"
                                                               : "with placement " + value("parallel.placement")));
  }
  print_row("Chunks", fmt::format("{} flat parameter buffers, the largest with {} elements", plan.chunks.size(),
                                  count(largest_chunk(plan))));
  const std::string snapshot =
      fmt::format("in the background from a copy in RAM ({} per process)", describe_bytes(job.snapshot_bytes));
  print_row("Checkpoint", fmt::format("{}, written {}", describe_bytes(plan.checkpoint_bytes),
                                      job.snapshot_bytes > 0 ? snapshot : "while training waits"));
  print_row("Run folder", value("output") + (is_run_folder(job.recipe.output) ? " (already holds a run)" : ""));
}

/// Returns the keys that --fit must not change, because overriding them would contradict the DeepSpeed config.
std::set<std::string> fixed_keys(const Arguments& arguments) {
  const std::filesystem::path config = read_recipe(arguments.subject, arguments.overrides).deepspeed;
  return config.empty() ? std::set<std::string>() : keys_set_by(read_deepspeed_config(config));
}

Json fit_json(const std::optional<Fit>& fit) {
  if (!fit) return nullptr;
  Json changes = Json::array();
  for (const FitChange& change : fit->changes) {
    changes.push_back({{"key", change.key},
                       {"value", change.value},
                       {"effect", change.effect},
                       {"keeps_gradient", change.keeps_gradient}});
  }
  return {{"changes", changes}, {"peak_bytes_per_rank", fit->peak_bytes}};
}

void print_fit(const Fit& fit) {
  if (fit.changes.empty()) {
    std::cout << "Fit         no changes needed\n";
    return;
  }
  std::cout << fmt::format("Fit         about {} per rank, with these overrides, which {} the result:\n",
                           describe_bytes(fit.peak_bytes),
                           std::ranges::all_of(fit.changes, &FitChange::keeps_gradient) ? "do not change" : "change");
  for (const FitChange& change : fit.changes) {
    std::cout << fmt::format("{:<12}{:<31}{}\n", "", fmt::format("{}={}", change.key, change.value), change.effect);
  }
}

}  // namespace

Job describe_job(const Arguments& arguments) {
  if (arguments.offline) ::setenv("HF_HUB_OFFLINE", "1", 1);
  ProgressLine line;
  Recipe recipe = read_recipe(arguments.subject, arguments.overrides);
  const StartingModel start(recipe, line.sink());
  Job job = prepare_job(recipe, start.source(), line.sink());
  for (const std::string& notice : job.notices) line.notice(notice);
  return job;
}

void check(const Arguments& arguments) {
  Job job = describe_job(arguments);
  require_useful_run(job);
  if (!is_run_folder(job.recipe.output)) require_free_output(job.recipe.output);
  const std::set<std::string> fixed = arguments.fit ? fixed_keys(arguments) : std::set<std::string>();
  const std::optional<Fit> fit = arguments.fit ? find_fit(job, fixed) : std::nullopt;
  if (!fit && !fixed.empty())
    *job.memory_error += " --fit does not change settings that come from the DeepSpeed config.";
  if (arguments.json) {
    Json json = plan_json(job);
    if (arguments.fit) json["fit"] = fit_json(fit);
    std::cout << json_line(json) << "\n";
  } else {
    print_plan(job);
    if (fit) print_fit(*fit);
  }
  if (arguments.plan_only) return;
  if (!fit) require_fit(job);
  // Another run's weights are exported only at the launch.
  if (!job.model.parent.empty()) return;
  // Check the weights last, so that a folder with only a config.json still gets its plan. Do not download them.
  const auto is_local = [](const std::string& weights) {
    return is_preset(weights) || std::filesystem::exists(weights);
  };
  if (!is_local(job.model.weights) || (job.model.encoder && !is_local(job.model.encoder->weights))) return;
  if (job.teacher && !is_local(job.teacher->weights)) job.teacher.reset();
  for (const std::string& notice : fetch_weights(job, {})) print_notice(notice);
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
