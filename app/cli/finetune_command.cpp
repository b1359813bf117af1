#include <fmt/chrono.h>
#include <fmt/format.h>

#include <algorithm>
#include <ctime>
#include <iostream>

#include "base/error.h"
#include "base/files.h"
#include "base/messages.h"
#include "base/process.h"
#include "base/system.h"
#include "commands.h"
#include "launcher_flags.h"
#include "plan/device_choice.h"
#include "recipe/values.h"
#include "recipe/yaml/recipe_yaml.h"
#include "run/run_reader.h"

namespace trainyard::cli {
namespace {

/// Values that are hard-coded in the launcher's ds_config template and training script.
constexpr std::array kFixedSettings = {
    "model.template=pai", "train.clip_norm=1", "optimizer={type: adamw, betas: [0.9, 0.95], decay_all: true}",
    "schedule={type: warmup, warmup_shape: log, warmup_ratio: 0.1}", "checkpoint.every_steps=0"};
constexpr const char* kColumns = "data.columns={prompt: input, response: output}";
constexpr const char* kLossScale = "train.loss_scale={initial: 2048, window: 500, hysteresis: 2, min: 1}";

struct Shape {
  std::string_view size;
  int layers;
  int hidden;
};

constexpr std::array kShapes = {Shape{"7B", 32, 4096},  Shape{"13B", 40, 5120}, Shape{"14B", 40, 5120},
                                Shape{"32B", 64, 5120}, Shape{"65B", 80, 8192}, Shape{"70B", 80, 8192}};

/// Checks the value of a flag or an environment variable. Errors are reported under `name`.
Json checked(const std::string& name, Setting kind, const std::string& text) {
  kind.key = name;
  return checked_value(kind, text, {});
}

int checked_integer(const std::string& name, const std::string& text, double min, double max) {
  return checked(name, {.type = SettingType::kInteger, .range = {.min = min, .max = max}}, text);
}

std::string dlc_variable(const char* name) {
  const std::optional<std::string> value = environment(name);
  if (!value) throw InputError(fmt::format("--env dlc needs the variable {}, which is not set.", name));
  return *value;
}

/// Under dlc, WORLD_SIZE and RANK count machines, not ranks.
void apply_dlc_environment(Arguments& start) {
  constexpr int kMaxCount = 4096;
  start.nodes = checked_integer("WORLD_SIZE", dlc_variable("WORLD_SIZE"), 1, kMaxCount);
  start.node_rank = checked_integer("RANK", dlc_variable("RANK"), 0, start.nodes - 1);
  if (start.nodes > 1) start.master = dlc_variable("MASTER_ADDR") + ":" + dlc_variable("MASTER_PORT");
  constexpr const char* kGpus = "KUBERNETES_CONTAINER_RESOURCE_GPU";
  const int gpus = checked_integer(kGpus, environment(kGpus).value_or("0"), 0, kMaxCount);
  if (gpus > 0) start.overrides.push_back(fmt::format("parallel.ranks={}", gpus * start.nodes));
}

std::int64_t data_parallel_ranks(Recipe recipe, int nodes) {
  apply_launch_options(recipe, {.nodes = nodes});
  if (!recipe.parallel.ranks) resolve_for_hardware(recipe, Hardware::detect());
  return std::max<std::int64_t>(1, *recipe.parallel.ranks / recipe.parallel.stages());
}

fs::path run_folder(const std::map<std::string, std::string>& flags) {
  const std::string name = fmt::format("{}-ds-train-huggingface-finetune-{}-lr-{}-bs-{}-epoch-{}-zero-{}",
                                       flags.at("--env"), flags.at("--model-size"), flags.at("--learning-rate"),
                                       flags.at("--micro-batch-size"), flags.at("--epoch"), flags.at("--zero-stage"));
  if (name.find('/') != std::string::npos) throw SettingError("--model-size", "Expected a size, such as 7B.");
  return run_path(flags.at("--finetune-output-path")) / "checkpoint" / name;
}

/// Translates the flags into a `train` command. The user's own overrides come last, so they take precedence.
Arguments as_training(const Arguments& arguments) {
  const auto& flags = arguments.launcher_flags;
  Arguments start = arguments;
  start.overrides = {kFixedSettings.begin(), kFixedSettings.end()};
  for (const LauncherFlag& flag : kLauncherFlags) {
    const std::string name(flag.name);
    if (flags.at(name).empty()) throw SettingError(name, "This flag needs a value.");
    if (flag.setting.empty()) continue;
    checked(name, find_setting(std::string(flag.setting)), flags.at(name));
    start.overrides.push_back(fmt::format("{}={}", flag.setting, flags.at(name)));
  }
  checked("--flash-attention", {.type = SettingType::kBool}, flags.at("--flash-attention"));
  if (checked("--env", {.type = SettingType::kChoice, .choices = {"dsw", "dlc"}}, flags.at("--env")) == "dlc") {
    apply_dlc_environment(start);
  }
  start.overrides.push_back("output=" + run_folder(flags).string());

  std::vector<std::string> all = start.overrides;
  all.insert(all.end(), arguments.overrides.begin(), arguments.overrides.end());
  const Recipe recipe = read_recipe({}, all);
  // The launcher's rows have one reply. A task for other rows finds their fields by their usual names.
  if (row_kind(recipe.task) <= RowKind::kReplies) start.overrides.emplace_back(kColumns);
  if (recipe.train.precision == Precision::kFp16) start.overrides.emplace_back(kLossScale);
  constexpr const char* kSteps = "--gradient-accumulation-steps";
  const std::int64_t per_rank =
      recipe.train.micro_batch_size.value_or(1) * checked_integer(kSteps, flags.at(kSteps), 1, 1e6);
  start.overrides.push_back(fmt::format("train.batch_size={}", per_rank * data_parallel_ranks(recipe, start.nodes)));
  start.overrides.insert(start.overrides.end(), arguments.overrides.begin(), arguments.overrides.end());
  return start;
}

void check_model_size(const std::string& size, const fs::path& model) {
  const auto* shape = std::ranges::find(kShapes, size, &Shape::size);
  if (shape == kShapes.end() || !fs::is_regular_file(model / "config.json")) return;
  const Json config = read_json(model / "config.json");
  const auto has = [&](const char* key, int value) { return !config.contains(key) || config[key] == value; };
  if (has("num_hidden_layers", shape->layers) && has("hidden_size", shape->hidden)) return;
  print_notice(fmt::format("The model is not of the {} shape. Its config.json is used, not --model-size.", size));
}

/// Links the launcher's log and tensorboard folders to the run's. They are skipped on a file system without symlinks.
void link_folders(const fs::path& output, const fs::path& run) {
  const std::string name = run.filename();
  const std::string dated = fmt::format("{}_{:%Y.%m.%d-%H.%M.%S}", name, fmt::localtime(std::time(nullptr)));
  for (const auto& [link, target] : {std::pair(output / "tensorboard" / name, run / run_files::kTensorBoard),
                                     std::pair(output / "log" / dated, run / run_files::kLogs)}) {
    std::error_code error;
    fs::create_directories(link.parent_path(), error);
    fs::create_directory_symlink(target.lexically_relative(link.parent_path()), link, error);
    if (error && error != std::errc::file_exists) {
      print_notice(fmt::format("Cannot link {} to {}: {}.", link.string(), target.string(), error.message()));
    }
  }
}

}  // namespace

void finetune(const Arguments& arguments) {
  const Arguments start = as_training(arguments);
  const Recipe recipe = read_recipe({}, start.overrides);
  check_model_size(arguments.launcher_flags.at("--model-size"), recipe.model.source);
  const bool is_node_zero = start.node_rank == 0;
  train_then(start, [&] {
    if (is_node_zero) link_folders(run_path(arguments.launcher_flags.at("--finetune-output-path")), recipe.output);
  });

  const fs::path model = recipe.output / "final";
  if (!is_node_zero || start.detach || read_status(recipe.output).state != RunState::kFinished || fs::exists(model))
    return;
  std::cout.flush();
  exec_sibling("trainyard-engine", {"export", recipe.output, "--format", "hf", "--out", model});
}

}  // namespace trainyard::cli
