#include "launch/prepare/resume.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/format.h"
#include "job/run_base.h"
#include "job/teacher_source.h"
#include "launch/prepare/branch.h"
#include "launch/prepare/changed_inputs.h"
#include "launch/prepare/new_folder.h"
#include "launch/prepare/resume_settings.h"
#include "launch/prepare/starting_model.h"
#include "launch/prepare/steps.h"
#include "launch/ranks/ranks.h"
#include "recipe/moved_run.h"
#include "recipe/settings.h"
#include "recipe/yaml/recipe_yaml.h"
#include "run/changes.h"
#include "run/checkpoints/checkpoints.h"
#include "run/checkpoints/resume_point.h"
#include "run/checkpoints/retention.h"
#include "run/journal.h"
#include "run/run_reader.h"

namespace trainyard {
namespace {

/// Adds an override with the chosen value for each live setting that the overrides set to `auto`.
std::vector<std::string> resolved_overrides(std::vector<std::string> overrides, const Recipe& requested,
                                            const Recipe& resolved) {
  const Json chosen = differences(requested, resolved);
  for (const auto& [key, value] : chosen.items()) {
    if (find_setting(key).live) overrides.push_back(fmt::format("{}={}", key, get_setting(resolved, key)));
  }
  return overrides;
}

/// Returns the keys of the settings that the planner chose for the run and that the overrides do not set.
std::vector<std::string> still_chosen(const fs::path& run, const std::vector<std::string>& overrides) {
  std::vector<std::string> keys;
  if (fs::exists(run / run_files::kChosen)) read_json(run / run_files::kChosen).get_to(keys);
  std::erase_if(keys, [&](const std::string& key) {
    return std::ranges::any_of(overrides, [&](const std::string& change) { return change.starts_with(key + "="); });
  });
  return keys;
}

void warn_about_past_skips(Job& job, const Recipe& before, std::int64_t step) {
  for (const std::string& range : job.recipe.data.skip_steps) {
    if (std::ranges::count(before.data.skip_steps, range) > 0 || std::stoll(range) > step) continue;
    job.notices.push_back(
        fmt::format("data.skip_steps lists {}, but the run continues from step {}. To skip a step that has already "
                    "run, resume --from a checkpoint before it.",
                    range, step));
  }
}

/// If the run has no steps left, returns an override that would extend it.
std::optional<std::string> setting_to_extend(const Recipe& recipe, const Checkpoint& checkpoint,
                                             std::int64_t last_step) {
  const Position& position = checkpoint.position;
  if (last_step > position.step) {
    if (checkpoint.early_stopping.should_stop(recipe.train.early_stopping)) return "train.early_stopping.patience=0";
    return std::nullopt;
  }
  const bool at_limit = recipe.train.max_steps > 0 && position.step >= recipe.train.max_steps;
  return at_limit ? fmt::format("train.max_steps={}", position.step * 2)
                  : fmt::format("train.epochs={}", position.epoch + 1);
}

void require_steps_left(const ResumeRequest& request, const Recipe& recipe, const Checkpoint& checkpoint,
                        std::int64_t last_step) {
  const std::int64_t step = checkpoint.position.step;
  if (checkpoint.tied_groups.should_stop()) {
    throw NoStepsLeft(
        fmt::format("{}: The run ended at step {}, since its prompts had nothing left to teach. To go on "
                    "with other prompts or rewards, start a new run with model.source={}.",
                    request.run.string(), step, shell_quote(request.run)));
  }
  const std::optional<std::string> extension = setting_to_extend(recipe, checkpoint, last_step);
  if (!extension) return;
  std::string command = shell_quote(request.run);
  if (request.from != "latest") command += " --from " + request.from;
  if (request.into) command += " --into " + shell_quote(*request.into);
  throw NoStepsLeft(
      fmt::format("{0}: No step is left after step {1}. To continue training, make the run longer, as in "
                  "`trainyard resume {2} {3}`.",
                  request.run.string(), step, command, *extension));
}

/// The recipe and checkpoint that a resume starts from.
struct ResumeSource {
  Recipe recipe;
  std::optional<Checkpoint> checkpoint;
  bool branches = false;
  std::vector<std::string> notices;

  /// Until a checkpoint depends on it, the model may still change, unless it is a copy of another run's.
  [[nodiscard]] bool has_fixed_model() const { return checkpoint || started_from_run(recipe); }
};

ResumeSource find_resume_source(const ResumeRequest& request) {
  ResumeSource source{.recipe = read_run_recipe(request.run)};
  const fs::path run = source.recipe.output;
  const bool is_live = is_locked(run);
  if (request.from == "latest" && !request.into) {
    if (is_live) throw FileError(run, "The run is live. If it is paused, use `trainyard continue`.");
    source.checkpoint = find_resume_point(run, source.notices);
    if (source.checkpoint) require_settings_of(*source.checkpoint, run);
    return source;
  }
  const Checkpoint checkpoint = find_checkpoint(run, request.from, source.notices);
  const bool is_earlier = request.from != "latest" && checkpoint.position != list_checkpoints(run).back().position;
  source.branches = is_earlier || is_live || request.into;
  if (is_earlier && !checkpoint.recipe_yaml.empty()) {
    source.recipe = parse_recipe(checkpoint.recipe_yaml, run);
    follow_moved_run(source.recipe, run);
  } else {
    require_settings_of(checkpoint, run);
    if (source.branches) source.recipe = ChangeList::read(run).recipe_after(checkpoint.position.step, source.recipe);
  }
  source.checkpoint = checkpoint;
  return source;
}

/// Throws if the inputs have changed, unless the user allows it now or allowed it at the run's last launch. Returns the
/// changes that the run has not recorded yet.
std::vector<InputChange> accept_inputs(Job& job, const ResumeSource& source, const ResumeRequest& request,
                                       const InputFingerprints& found, const DataRecord& data) {
  const fs::path& parent = source.recipe.output;
  const bool were_accepted =
      !source.branches && fs::exists(parent / run_files::kInputs) && read_input_fingerprints(parent) == found;
  std::vector<InputChange> changes = find_input_changes(parent, *source.checkpoint, job, found);
  for (const InputChange& change : changes) {
    if (!request.allow_changed_inputs && !were_accepted) {
      throw SettingError(
          change.key,
          fmt::format("{} {} with `trainyard resume --allow-changed-inputs`.", change.message,
                      change.cause == "release" ? "Accept the new samples" : "Restore it, or accept the change"),
          ErrorKind::kChangedInputs);
    }
    job.notices.push_back(change.message);
  }
  if (were_accepted) changes.clear();
  if (const std::string before = DataRecord::read(parent).validation;
      !before.empty() && !data.validation.empty() && before != data.validation) {
    changes.push_back(
        {"data.validation", "data",
         "The validation samples have changed, so later validation losses are not comparable with earlier ones."});
    job.notices.push_back(changes.back().message);
  }
  if (job.teacher && !job.teacher->is_run_copy) {
    changes.push_back({"objective.teacher", "model",
                       fmt::format("The teacher ({}) changed since the checkpoint at step {}.", job.teacher->name,
                                   source.checkpoint->position.step)});
    job.notices.push_back(changes.back().message);
  }
  if (std::string notice = changed_objective_notice(source.recipe, job.recipe); job.validation && !notice.empty()) {
    job.notices.push_back(std::move(notice));
  }
  return changes;
}

/// The bytes that an in-place resume frees at once by keeping fewer checkpoints. They may be the only space available.
std::int64_t bytes_to_rotate(const ResumeSource& source, const CheckpointSettings& settings) {
  if (source.branches || !source.checkpoint || !keeps_fewer(settings, source.recipe.checkpoint)) return 0;
  std::int64_t bytes = 0;
  for (const Checkpoint& one : surplus_checkpoints(source.recipe.output, source.checkpoint->position.step, settings)) {
    bytes += one.bytes();
  }
  return bytes;
}

/// Creates the branch's folder, and calls `write` to make it a run.
template <typename Write>
RunLock make_branch(Job& job, const ResumeSource& source, const ResumeRequest& request, Write write) {
  const fs::path& parent = source.recipe.output;
  NewFolder folder = request.into ? NewFolder(job.recipe.output) : NewFolder::beside(parent);
  job.recipe.output = folder.path();
  fill_branch(folder.path(), parent, *source.checkpoint);
  write();
  mark_as_start_of(folder.path(), *source.checkpoint);
  return folder.finish();
}

/// Locks the run and calls `write` to replace its launch files. Throws if the run's start_id() is no longer
/// `last_start`.
template <typename Write>
RunLock resume_in_place(Job& job, const ResumeSource& source, const std::string& last_start, Write write) {
  const fs::path& run = source.recipe.output;
  if (start_id(run) != last_start) {
    throw FileError(run, "Another command stopped or started the run while this one was checking it.");
  }
  if (bytes_to_rotate(source, job.recipe.checkpoint) > 0) {
    rotate_checkpoints(run, source.checkpoint->position.step, job.recipe.checkpoint);
  }
  RunLock lock(run);
  fs::remove(run / run_files::kUnfinished);
  if (!source.has_fixed_model()) {
    // The values may be those of other starting weights.
    fs::remove(run / run_files::kReference);
    keep_starting_model(job);
  }
  write();
  return lock;
}

/// Throws if `input` is in a folder of the run that this resume would empty.
void require_outside(const char* key, const fs::path& input, const fs::path& replaced) {
  if (!input.is_absolute()) return;
  const fs::path inside = fs::weakly_canonical(input).lexically_relative(fs::weakly_canonical(replaced));
  if (inside.empty() || *inside.begin() == "..") return;
  throw SettingError(key, fmt::format("The run replaces {} with its own files. Move yours out of it, and name their "
                                      "new folder.",
                                      replaced.string()));
}

/// Returns the teacher that the checkpoint learned from. Returns nothing if the user accepts another one.
std::optional<ModelSource> teacher_of(const ResumeSource& source, const ResumeRequest& request, const Recipe& recipe,
                                      const ProgressSink& progress) try {
  return open_kept_teacher(recipe, source.recipe.output / run_files::kTeacher, progress);
} catch (const InputError& error) {
  if (error.info().kind != ErrorKind::kChangedInputs || !request.allow_changed_inputs) throw;
  return std::nullopt;
}

Job prepare_job_from(const ResumeSource& source, const ResumeRequest& request, const LaunchOptions& launch,
                     Recipe recipe, const ProgressSink& progress) {
  if (!source.has_fixed_model()) {
    const StartingModel start(recipe, progress);
    if (start.has_parent()) throw SettingError("model.source", "To start from another run, use `trainyard train`.");
    return prepare_job_for(launch, recipe, start.source(), progress);
  }
  ModelSource model = ModelSource::open_run_copy(recipe.model, source.recipe.output / run_files::kModel);
  if (!source.checkpoint) return prepare_job_for(launch, recipe, std::move(model), progress);
  try {
    return prepare_job_for(launch, recipe, std::move(model), progress, teacher_of(source, request, recipe, progress));
  } catch (const SettingError&) {
    throw;
  } catch (const InputError& error) {
    if (source.checkpoint->sample_rules == kSampleRules) throw;
    const char* advice =
        "\nThis release of Trainyard reads rows more strictly than the one that saved the run. Resume with a setting "
        "that accepts these rows, and with --allow-changed-inputs.";
    ErrorInfo info = error.info();
    info.message += advice;
    if (!info.problem.empty()) info.problem += advice;
    throw InputError(std::move(info));
  }
}

}  // namespace

PreparedRun prepare_resume(const ResumeRequest& request, const LaunchOptions& launch, const ProgressSink& progress) {
  const std::string last_start = start_id(request.run);
  const ResumeSource source = find_resume_source(request);
  const fs::path& parent = source.recipe.output;
  Recipe recipe = overridden(source.recipe, request.overrides);
  // The planner's choices are kept, so that a resume is exact, unless the user changes the parallel layout.
  const std::vector<std::string> chosen = still_chosen(parent, request.overrides);
  const bool replans =
      std::ranges::any_of(request.overrides, [](const std::string& change) { return change.starts_with("parallel."); });
  if (replans) {
    for (const std::string& key : chosen) set_setting(recipe, key, "auto", {});
  }
  if (source.has_fixed_model()) require_same_model(source.recipe, recipe);
  if (request.into) require_free_output(run_path(*request.into));
  recipe.output = request.into ? run_path(*request.into) : source.branches ? free_run_path(parent) : parent;
  apply_launch_options(recipe, launch);

  Job job = prepare_job_from(source, request, launch, recipe, progress);
  if (!replans) job.chosen_keys = chosen;
  require_fit(job);
  const bool has_new_teacher = job.teacher && !job.teacher->is_run_copy;
  if (source.has_fixed_model()) require_reference_model(job, parent, progress);
  if (has_new_teacher) fetch_teacher(job, progress);
  if (!source.checkpoint) fetch_weights(job, progress);
  if (has_new_teacher && !source.branches) {
    require_outside("objective.teacher", job.teacher->weights, parent / run_files::kTeacher);
  }
  if (const fs::path adapter = job.model.adapter; !source.has_fixed_model() && adapter.is_absolute()) {
    // An adapter that is the folder itself stays as it is.
    require_outside("model.lora.adapter", fs::weakly_canonical(adapter).parent_path(), parent / run_files::kStart);
  }
  job.notices.insert(job.notices.end(), source.notices.begin(), source.notices.end());
  const InputFingerprints inputs = fingerprints_of(job, progress);
  const DataRecord data = data_record_of(job);
  std::vector<InputChange> new_inputs;
  if (source.checkpoint) {
    new_inputs = accept_inputs(job, source, request, inputs, data);
    warn_about_past_skips(job, source.recipe, source.checkpoint->position.step);
  }
  const Position position = source.checkpoint ? source.checkpoint->position : Position();
  const RunStatus status = starting_status(job, position);
  Json changes = differences(source.recipe, job.recipe);
  changes.erase("output");
  ChangeList history = source.branches ? ChangeList() : ChangeList::read(parent);
  history.add(position.step, source.recipe, resolved_overrides(request.overrides, recipe, job.recipe));
  // A run that died between its last save and its final status may resume just to write that status.
  const bool needs_only_final_status =
      !source.branches && changes.empty() && read_status(parent).state != RunState::kFinished;
  if (source.checkpoint && !needs_only_final_status)
    require_steps_left(request, job.recipe, *source.checkpoint, status.steps);
  check_disk(job, status.steps - position.step, bytes_to_rotate(source, job.recipe.checkpoint));
  engine_program();

  const auto write = [&] {
    const fs::path& run = job.recipe.output;
    history.write(run);
    // Record these before writing the new fingerprints, after which the changes could no longer be detected.
    for (const auto& [key, cause, message] : new_inputs) {
      record_event(run, "inputs_changed", position.step, {{"key", key}, {"cause", cause}, {"message", message}});
    }
    if (has_new_teacher) keep_teacher(job, run / run_files::kTeacher);
    write_launch(job, inputs, data, status);
    if (!changes.empty()) record_event(run, "changed", position.step, {{"settings", changes}});
  };
  RunLock lock =
      source.branches ? make_branch(job, source, request, write) : resume_in_place(job, source, last_start, write);
  return prepared_run(job, std::move(lock), status);
}

}  // namespace trainyard
