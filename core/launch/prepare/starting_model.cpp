#include "launch/prepare/starting_model.h"

#include <fmt/format.h>

#include "base/error.h"
#include "base/files.h"
#include "hub/hub_name.h"
#include "job/run_base.h"
#include "launch/prepare/inherited_settings.h"
#include "launch/ranks/engine_command.h"
#include "model/source/peft_adapter.h"
#include "run/checkpoints/checkpoint_index.h"
#include "run/checkpoints/final_checkpoint.h"
#include "run/copy_files.h"
#include "run/run_folder.h"

namespace trainyard {
namespace {

/// Where a peft export puts a preset's weights.
constexpr const char* kBaseFolder = "base";

[[noreturn]] void throw_base_error(const fs::path& parent, const std::string& problem) {
  throw SettingError("model.source", fmt::format("{} Restore it, or give its new folder as model.source in {}.",
                                                 problem, (parent / run_files::kRecipe).string()));
}

/// A checkpoint's folder, and the others in a run, look like a model's.
void reject_part_of_run(const fs::path& source) {
  const fs::path run = source.parent_path().parent_path();
  if (!source.is_absolute() || !is_run_folder(run) || source.parent_path().filename() != run_files::kCheckpoints)
    return;
  throw SettingError("model.source", fmt::format("This is a checkpoint's folder. Name its run, {}, and choose the "
                                                 "checkpoint with model.from=step:N.",
                                                 run.string()));
}

void keep_adapter(ModelSource& model, const fs::path& start) {
  const fs::path original = PeftAdapter(model.adapter, {}).folder();
  model.adapter = start;
  if (fs::weakly_canonical(original) == fs::weakly_canonical(start)) return;
  fs::remove_all(start);
  fs::create_directory(start);
  // A link would not do, since a program may save over the original in place.
  const auto copy = [&](const char* name) {
    if (!fs::exists(original / name)) return false;
    copy_synced(original / name, start / name);
    return true;
  };
  std::ignore = std::ranges::find_if(kAdapterWeightFiles, copy);
  for (const char* name : {"adapter_config.json", kExportRecordFile}) copy(name);
  sync_folder(start);
}

}  // namespace

StartingModel::Parent StartingModel::open_parent(const ModelSettings& child) {
  Parent parent{.recipe = read_run_recipe(child.source)};
  const fs::path& run = parent.recipe.output;
  std::string from = child.from;
  if (from == "auto") from = early_stop_of(parent.recipe) ? "best" : "latest";
  try {
    parent.checkpoint = find_checkpoint_unverified(run, from);
    verify_sizes(parent.checkpoint);
  } catch (const InputError& error) {
    throw SettingError(child.from == "auto" ? "model.source" : "model.from", error.what());
  }
  parent.model = ModelSource::open_run_copy(parent.recipe.model, run / run_files::kModel);
  const std::string& base = parent.model.weights;
  if (parent.model.spec.has_frozen(ModelPart::kMain) && fs::path(base).is_absolute() && !HubName::of_snapshot(base) &&
      !has_weight_files(base)) {
    throw_base_error(run, fmt::format("The base model of that run is no longer in {}.", base));
  }
  return parent;
}

StartingModel::StartingModel(Recipe& recipe, const ProgressSink& progress) {
  ModelSettings& settings = recipe.model;
  if (!is_run_folder(settings.source)) {
    reject_part_of_run(settings.source);
    if (settings.from != "auto") {
      throw SettingError("model.from",
                         fmt::format("This chooses a run's checkpoint, and {} is not a run folder. Name a "
                                     "run as model.source, or leave this setting out.",
                                     settings.source));
    }
    source_ = ModelSource::open(settings, progress);
    return;
  }
  settings.source = run_path(settings.source);
  const Parent& parent = parent_.emplace(open_parent(settings));
  settings.from = step_name(parent.checkpoint);
  std::vector<std::string> notices = inherit_settings(recipe, parent.recipe);
  // The parent's copy has the files that these settings chose, which may have changed since.
  ModelSettings for_copy = settings;
  if (settings.tokenizer == parent.recipe.model.tokenizer) for_copy.tokenizer = "auto";
  if (settings.chat_template == parent.recipe.model.chat_template && for_copy.tokenizer == "auto") {
    for_copy.chat_template = "auto";
  }
  source_ = ModelSource::open_child(for_copy, parent.model, parent.recipe.output / run_files::kModel, progress);
  const char* how = !parent.recipe.model.lora ? ""
                    : settings.lora           ? ", and continues its adapter"
                                              : ", with its adapter merged";
  source_.notices.push_back(
      fmt::format("The run starts from step {} of {}{}.", parent.checkpoint.position.step, settings.source, how));
  if (const DivergenceDetector& detector = parent.checkpoint.divergence_detector; detector.has_diverged()) {
    notices.push_back(detector.divergence + " Use model.from=step:N for an earlier checkpoint.");
  }
  std::ranges::move(notices, std::back_inserter(source_.notices));
}

void StartingModel::export_parent(ModelSource& model, const fs::path& run, const ProgressSink& progress) const {
  const Parent& parent = parent_.value();
  const fs::path start = run / run_files::kStart;
  const bool continues = model.adapter == model.parent;
  // An adapter's export does without its base model, so it would not notice.
  if (continues && frozen_fingerprint(parent.recipe, parent.model, progress) != parent.checkpoint.model_fingerprint) {
    throw_base_error(
        parent.recipe.output,
        fmt::format("The weights of {} are not those that the run's adapter was trained on.", parent.model.name));
  }
  // Only fp32 holds the master weights, or a merged adapter, exactly.
  run_engine_command({"export", parent.recipe.output, "--from", step_name(parent.checkpoint), "--format",
                      continues ? "peft" : "hf", "--dtype", "fp32", "--out", start},
                     progress);
  if (model.encoder && parent.model.encoder) {
    model.encoder->settings.adapter = EncoderSource::open({.encoder = start}, progress).settings.adapter;
  }
  if (!continues) {
    model.weights = start;
    return;
  }
  model.adapter = start;
  if (model.weights != model.parent) return;
  model.weights = start / kBaseFolder;
  if (!is_preset(parent.model.weights)) copy_folder(parent.model.weights, model.weights, link_or_copy);
}

void keep_starting_model(Job& job) {
  ModelSource& model = job.model;
  const fs::path& run = job.recipe.output;
  if (!model.adapter.empty()) keep_adapter(model, run / run_files::kStart);
  model.keep(run / run_files::kModel);
  record_run_base(job);
}

}  // namespace trainyard
