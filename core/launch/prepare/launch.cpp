#include "launch/prepare/launch.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/disk.h"
#include "base/failure_words.h"
#include "base/format.h"
#include "data/order.h"
#include "job/job.h"
#include "job/refusals.h"
#include "launch/prepare/automatic_values.h"
#include "launch/prepare/changed_inputs.h"
#include "launch/prepare/new_folder.h"
#include "launch/ranks/ranks.h"
#include "model/source/peft_adapter.h"
#include "recipe/moved_run.h"
#include "recipe/settings.h"
#include "recipe/yaml/recipe_yaml.h"
#include "run/changes.h"
#include "run/checkpoints/checkpoints.h"
#include "run/checkpoints/resume_point.h"
#include "run/journal.h"
#include "run/known_runs.h"
#include "run/logging/data_record.h"
#include "run/run_reader.h"

namespace trainyard {
namespace {

/// Refuses a disk that cannot take one checkpoint, and warns of one that cannot take all that the run will keep.
void check_disk(Job& job, std::int64_t steps, std::int64_t bytes_to_be_freed = 0) {
  if (!job.plan.device.backend.holds_values) return;
  const fs::path existing = nearest_existing(job.recipe.output);
  const std::int64_t available = free_bytes(existing) + bytes_to_be_freed;
  const std::int64_t each = job.plan.checkpoint_bytes;
  if (available < each) {
    throw SettingError("output", fmt::format("A checkpoint takes {}, {} {} has {} free.", describe_bytes(each),
                                             failure_words::kNoRoom, existing.string(), describe_bytes(available)));
  }
  const CheckpointSettings& settings = job.recipe.checkpoint;
  std::int64_t periodic = settings.every_steps == 0 ? 0 : steps / settings.every_steps;
  if (settings.keep > 0) periodic = std::min(periodic, settings.keep);
  const std::int64_t count = std::min(steps, periodic + (settings.keep_epoch_ends ? job.recipe.train.epochs : 1) + 1);
  if (each > 0 && available / each < count) {
    job.notices.push_back(fmt::format("The run may hold {} checkpoints of {} each, but its disk has {} free.", count,
                                      describe_bytes(each), describe_bytes(available)));
  }
}

Job prepare_job_for(const Spread& spread, const Recipe& recipe, ModelSource model, const ProgressSink& progress) {
  const Hardware hardware = Hardware::detect();
  Job job = prepare_job(recipe, std::move(model), progress, spread.waits_for_gpus ? hardware.when_idle() : hardware);
  require_meaningful(job);
  // Unless the recipe names its GPUs, the queue chooses among those that are free.
  if (spread.waits_for_gpus) job.recipe.parallel.devices = recipe.parallel.devices;
  return job;
}

RunStatus starting_status(const Job& job, const Position& position) {
  return {.state = RunState::kStarting,
          .activity = "Starting",
          .step = position.step,
          .steps = SampleOrder(job.train.size(), job.recipe).last_step(position),
          .epoch = position.epoch,
          .epochs = job.recipe.train.epochs};
}

InputFingerprints fingerprints_of(const Job& job, const ProgressSink& progress) {
  return {job.train.fingerprint(), frozen_fingerprint(job.recipe, job.model, progress)};
}

DataRecord data_record_of(const Job& job) {
  return {DataStamps::take(job.recipe, text_files_of(job.train, job.recipe.task)),
          job.validation ? job.validation->fingerprint() : ""};
}

/// The recipe comes last, since it makes a new folder a run.
void write_launch(const Job& job, const InputFingerprints& inputs, const DataRecord& data, const RunStatus& status) {
  const fs::path& run = job.recipe.output;
  write_input_fingerprints(run, inputs);
  data.write(run);
  replace_file(run / run_files::kChosen, json_document(job.chosen_keys));
  write_status(run, status);
  write_run_recipe(job.recipe);
  remember_run(run);
}

PreparedRun prepared(const Job& job, RunLock lock, const RunStatus& status) {
  const Recipe& recipe = job.recipe;
  const RunNeeds needs{job.plan.heaviest_micro_batch, job.train.longest(),
                       (job.plan.all_host_bytes() + job.snapshot_bytes) * *recipe.parallel.ranks,
                       job.plan.recomputed_layers()};
  return {.recipe = recipe, .lock = std::move(lock), .status = status, .notices = job.notices, .needs = needs};
}

bool shapes_checkpoints(const std::string& key) {
  return key.starts_with("model.") || key == "task" || key == "optimizer.type";
}

void require_same_model(const Recipe& before, const Recipe& after) {
  const Json changes = differences(before, after);
  for (const auto& [key, value] : changes.items()) {
    // Frozen weights may have moved. Their fingerprint tells whether they are the same.
    if (key == "model.source" && before.model.lora) continue;
    if (key == "model.encoder" || key == "model.audio.adapter") continue;
    if (shapes_checkpoints(key)) {
      throw SettingError(key, fmt::format("The checkpoint was trained with {}={} and would not fit another value. "
                                          "Start a new run to change it.",
                                          key, get_setting(before, key)));
    }
  }
}

Recipe overridden(const Recipe& before, const std::vector<std::string>& overrides) {
  Recipe after = with_overrides(before, overrides);
  if (after.output != before.output) throw SettingError("output", "To resume into another folder, use --into.");
  const auto names_devices = [](const std::string& change) {
    return change.starts_with("parallel.device=") || change.starts_with("parallel.devices=");
  };
  if (std::ranges::none_of(overrides, names_devices)) return after;

  // The ranks were counted for the old devices. Overrides that name them still win.
  Recipe moved = before;
  moved.parallel.ranks.reset();
  moved.parallel.device = DeviceType::kAuto;
  if (after.parallel.device == DeviceType::kCpu) moved.parallel.devices.clear();
  return with_overrides(moved, overrides);
}

/// With the number that was chosen wherever they leave a live setting to `auto`.
std::vector<std::string> settled_overrides(std::vector<std::string> overrides, const Recipe& asked,
                                           const Recipe& settled) {
  const Json chosen = differences(asked, settled);
  for (const auto& [key, value] : chosen.items()) {
    if (find_setting(key).live) overrides.push_back(fmt::format("{}={}", key, get_setting(settled, key)));
  }
  return overrides;
}

/// Of the settings that the planner chose for the run, those that the overrides leave alone.
std::vector<std::string> still_chosen(const fs::path& run, const std::vector<std::string>& overrides) {
  std::vector<std::string> keys;
  if (fs::exists(run / run_files::kChosen)) read_json(run / run_files::kChosen).get_to(keys);
  std::erase_if(keys, [&](const std::string& key) {
    return std::ranges::any_of(overrides, [&](const std::string& change) { return change.starts_with(key + "="); });
  });
  return keys;
}

void note_skips_too_late(Job& job, const Recipe& before, std::int64_t step) {
  for (const std::string& range : job.recipe.data.skip_steps) {
    if (std::ranges::count(before.data.skip_steps, range) > 0 || std::stoll(range) > step) continue;
    job.notices.push_back(
        fmt::format("data.skip_steps names {}, but the run goes on from step {}. To go round a step "
                    "that is already taken, resume --from a checkpoint before it.",
                    range, step));
  }
}

/// The setting that would give a run more to do, if it has nothing left.
std::optional<std::string> way_past_the_end(const Recipe& recipe, const Checkpoint& checkpoint,
                                            std::int64_t last_step) {
  const Position& position = checkpoint.position;
  if (last_step > position.step) {
    if (checkpoint.early_stopping.ends_run(recipe.train.early_stopping)) return "train.early_stopping.patience=0";
    return std::nullopt;
  }
  const bool at_limit = recipe.train.max_steps > 0 && position.step >= recipe.train.max_steps;
  return at_limit ? fmt::format("train.max_steps={}", position.step * 2)
                  : fmt::format("train.epochs={}", position.epoch + 1);
}

[[noreturn]] void refuse_complete(const ResumeRequest& request, std::int64_t step, const std::string& more) {
  std::string command = shell_word(request.run);
  if (request.from != "latest") command += " --from " + request.from;
  if (request.into) command += " --into " + shell_word(*request.into);
  throw NothingLeft(
      fmt::format("{0}: No step is left after step {1}. To train on, make the run longer, as in "
                  "`trainyard resume {2} {3}`.",
                  request.run.string(), step, command, more));
}

void copy_steps(const fs::path& from, const fs::path& to, std::int64_t last_step) {
  constexpr std::size_t kBytesAtOnce = 1U << 20U;
  File copy = File::create(to);
  std::string lines;
  for_each_step_line(from, [&](std::int64_t step, const std::string& line) {
    if (step <= last_step) lines += line + "\n";
    if (lines.size() > kBytesAtOnce) copy.write(std::exchange(lines, {}));
  });
  copy.write(lines);
  copy.sync();
}

template <typename Keep>
void copy_lines(const fs::path& from, const fs::path& to, Keep keep) {
  JsonLinesTail source(from);
  JsonLinesWriter copy(to);
  for (auto lines = source.read(); !lines.values.empty(); lines = source.read()) {
    for (const Json& line : lines.values) {
      if (keep(line)) copy.append(line);
    }
  }
  copy.sync();
}

void fill_branch(const fs::path& branch, const fs::path& parent, const Checkpoint& checkpoint) {
  const std::int64_t step = checkpoint.position.step;
  adopt_checkpoint(branch, checkpoint);
  copy_automatic_values(parent, branch);
  for (const char* log : {run_files::kMetrics, run_files::kSamples}) copy_steps(parent / log, branch / log, step);
  // A change at the checkpoint's own step came after it.
  copy_lines(parent / run_files::kEvents, branch / run_files::kEvents, [&](const Json& event) {
    const std::string type = event.value("event", "");
    return (type == "answered" && event.value("step", step) <= step) ||
           (type == "changed" && event.value("step", step) < step);
  });
  record_event(branch, "branched", step, {{"parent", parent.string()}});
}

/// Where a resume starts from.
struct Origin {
  Recipe recipe;
  std::optional<Checkpoint> checkpoint;
  bool branches = false;
  std::vector<std::string> notices;
};

Origin find_origin(const ResumeRequest& request) {
  Origin origin{.recipe = read_run_recipe(request.run)};
  const fs::path run = origin.recipe.output;
  const bool is_live = is_locked(run);
  if (request.from == "latest" && !request.into) {
    if (is_live) throw FileError(run, "The run is live. `trainyard continue` takes a paused run on.");
    origin.checkpoint = find_resume_point(run, origin.notices);
    if (origin.checkpoint) require_settings_of(*origin.checkpoint, run);
    return origin;
  }
  const Checkpoint checkpoint = find_checkpoint(run, request.from, origin.notices);
  const bool is_earlier = request.from != "latest" && checkpoint.position != list_checkpoints(run).back().position;
  origin.branches = is_earlier || is_live || request.into;
  if (is_earlier && !checkpoint.recipe_yaml.empty()) {
    origin.recipe = parse_recipe(checkpoint.recipe_yaml, run);
    follow_moved_run(origin.recipe, run);
  } else {
    require_settings_of(checkpoint, run);
    if (origin.branches) origin.recipe = ChangeList::read(run).recipe_after(checkpoint.position.step, origin.recipe);
  }
  origin.checkpoint = checkpoint;
  return origin;
}

/// Refuses changed inputs without the user's consent, which lasts from one launch of a run to the next. Returns the
/// changes that are new to the run.
std::vector<InputChange> accept_inputs(Job& job, const Origin& origin, const ResumeRequest& request,
                                       const InputFingerprints& found, const DataRecord& data) {
  const fs::path& parent = origin.recipe.output;
  const bool were_accepted =
      !origin.branches && fs::exists(parent / run_files::kInputs) && read_input_fingerprints(parent) == found;
  std::vector<InputChange> changes = find_input_changes(parent, *origin.checkpoint, job, found);
  for (const InputChange& change : changes) {
    if (!request.allow_changed_inputs && !were_accepted) {
      throw SettingError(change.key,
                         fmt::format("{} {} with `trainyard resume --allow-changed-inputs`.", change.message,
                                     change.cause == "release" ? "Go on with these" : "Put it back, or go on"));
    }
    job.notices.push_back(change.message);
  }
  if (were_accepted) changes.clear();
  if (const std::string before = DataRecord::read(parent).validation;
      !before.empty() && !data.validation.empty() && before != data.validation) {
    changes.push_back(
        {"data.validation", "data",
         "The validation samples have changed, so later validation losses do not compare with earlier ones."});
    job.notices.push_back(changes.back().message);
  }
  return changes;
}

/// What a resume in place frees at once by keeping fewer checkpoints, which may be all the room that there is.
std::int64_t bytes_to_rotate(const Origin& origin, const CheckpointSettings& settings) {
  if (origin.branches || !origin.checkpoint || !keeps_fewer(settings, origin.recipe.checkpoint)) return 0;
  std::int64_t bytes = 0;
  for (const Checkpoint& one : surplus_checkpoints(origin.recipe.output, origin.checkpoint->position.step, settings)) {
    bytes += one.bytes();
  }
  return bytes;
}

/// Lets `write` make the new folder a run.
template <typename Write>
RunLock make_branch(Job& job, const Origin& origin, const ResumeRequest& request, Write write) {
  const fs::path& parent = origin.recipe.output;
  NewFolder folder = request.into ? NewFolder(job.recipe.output) : NewFolder::beside(parent);
  job.recipe.output = folder.path();
  job.model.keep(folder.path() / run_files::kModel);
  fill_branch(folder.path(), parent, *origin.checkpoint);
  write();
  mark_as_start_of(folder.path(), *origin.checkpoint);
  return folder.finish();
}

/// Lets `write` replace the launch of the run, which must still be at `last_start`.
template <typename Write>
RunLock take_over(const Job& job, const Origin& origin, const std::string& last_start, Write write) {
  const fs::path& run = origin.recipe.output;
  if (start_id(run) != last_start) {
    throw FileError(run, "Another command stopped or started the run while this one was checking it.");
  }
  if (bytes_to_rotate(origin, job.recipe.checkpoint) > 0) {
    rotate_checkpoints(run, origin.checkpoint->position.step, job.recipe.checkpoint);
  }
  RunLock lock(run);
  fs::remove(run / run_files::kUnfinished);
  if (!origin.checkpoint) job.model.keep(run / run_files::kModel);
  write();
  return lock;
}

Job prepare_job_from(const Origin& origin, const Spread& spread, const Recipe& recipe, const ProgressSink& progress) {
  // Until a checkpoint depends on it, the model may still change.
  if (!origin.checkpoint) return prepare_job_for(spread, recipe, ModelSource::open(recipe.model, progress), progress);
  ModelSource model = ModelSource::open_kept(recipe.model, origin.recipe.output / run_files::kModel);
  try {
    return prepare_job_for(spread, recipe, std::move(model), progress);
  } catch (const SettingError&) {
    throw;
  } catch (const InputError& error) {
    if (origin.checkpoint->sample_rules == kSampleRules) throw;
    throw InputError(
        fmt::format("{}\nThis release of Trainyard reads rows more strictly than the one that saved the run. Give "
                    "`resume` the setting that fits, and --allow-changed-inputs.",
                    error.what()));
  }
}

}  // namespace

PreparedRun prepare_new_run(Recipe recipe, const Spread& spread, const ProgressSink& progress) {
  require_free_output(recipe.output);
  apply_spread(recipe, spread);
  Job job = prepare_job_for(spread, recipe, ModelSource::open(recipe.model, progress), progress);
  require_fit(job);
  check_disk(job, job.plan.steps);
  std::ranges::move(fetch_weights(job, progress), std::back_inserter(job.notices));
  engine_program();
  const InputFingerprints inputs = fingerprints_of(job, {});
  const DataRecord data = data_record_of(job);
  const RunStatus status = starting_status(job, {});
  NewFolder folder(recipe.output);
  job.model.keep(recipe.output / run_files::kModel);
  write_automatic_values(recipe, job.recipe);
  write_launch(job, inputs, data, status);
  return prepared(job, folder.finish(), status);
}

PreparedRun prepare_resume(const ResumeRequest& request, const Spread& spread, const ProgressSink& progress) {
  const std::string last_start = start_id(request.run);
  const Origin origin = find_origin(request);
  const fs::path& parent = origin.recipe.output;
  Recipe recipe = overridden(origin.recipe, request.overrides);
  // The planner's choices stay, so that a resume is exact, until the user changes the layout that they were made for.
  const std::vector<std::string> chosen = still_chosen(parent, request.overrides);
  const bool chooses_anew =
      std::ranges::any_of(request.overrides, [](const std::string& change) { return change.starts_with("parallel."); });
  if (chooses_anew) {
    for (const std::string& key : chosen) set_setting(recipe, key, "auto", {});
  }
  if (origin.checkpoint) require_same_model(origin.recipe, recipe);
  if (request.into) require_free_output(run_path(*request.into));
  recipe.output = request.into ? run_path(*request.into) : origin.branches ? free_run_path(parent) : parent;
  apply_spread(recipe, spread);

  Job job = prepare_job_from(origin, spread, recipe, progress);
  if (!chooses_anew) job.chosen_keys = chosen;
  require_fit(job);
  if (!origin.checkpoint) fetch_weights(job, progress);
  job.notices.insert(job.notices.end(), origin.notices.begin(), origin.notices.end());
  const InputFingerprints inputs = fingerprints_of(job, progress);
  const DataRecord data = data_record_of(job);
  std::vector<InputChange> new_inputs;
  if (origin.checkpoint) {
    new_inputs = accept_inputs(job, origin, request, inputs, data);
    note_skips_too_late(job, origin.recipe, origin.checkpoint->position.step);
  }
  const Position position = origin.checkpoint ? origin.checkpoint->position : Position();
  const RunStatus status = starting_status(job, position);
  Json changes = differences(origin.recipe, job.recipe);
  changes.erase("output");
  ChangeList history = origin.branches ? ChangeList() : ChangeList::read(parent);
  history.add(position.step, origin.recipe, settled_overrides(request.overrides, recipe, job.recipe));
  // A run that died between its last save and its last word has only that word left to say.
  const bool only_unfinished = !origin.branches && changes.empty() && read_status(parent).state != RunState::kFinished;
  if (origin.checkpoint && !only_unfinished) {
    const std::optional<std::string> more = way_past_the_end(job.recipe, *origin.checkpoint, status.steps);
    if (more) refuse_complete(request, position.step, *more);
  }
  check_disk(job, status.steps - position.step, bytes_to_rotate(origin, job.recipe.checkpoint));
  engine_program();

  const auto write = [&] {
    const fs::path& run = job.recipe.output;
    history.write(run);
    // Before the new fingerprints, after which the change is no longer new.
    for (const auto& [key, cause, message] : new_inputs) {
      record_event(run, "inputs_changed", position.step, {{"key", key}, {"cause", cause}, {"message", message}});
    }
    write_launch(job, inputs, data, status);
    if (!changes.empty()) record_event(run, "changed", position.step, {{"settings", changes}});
  };
  RunLock lock = origin.branches ? make_branch(job, origin, request, write) : take_over(job, origin, last_start, write);
  return prepared(job, std::move(lock), status);
}

ResumeRequest resume_request_for(const Recipe& asked, const std::function<bool(const std::string&)>& states) {
  ResumeRequest request{.run = asked.output};
  const Recipe latest = read_run_recipe(asked.output);
  Recipe recipe = asked;
  if (recipe.model.lora && latest.model.lora) adopt_settled_lora(*recipe.model.lora, *latest.model.lora);
  const Json changes = differences(latest, recipe);
  // A job script that repeats the run's first values does not mean to undo `trainyard set`.
  const Json news = differences(ChangeList::read(recipe.output).recipe_after(-1, latest), recipe);
  for (const auto& [key, value] : changes.items()) {
    // The run keeps what the recipe leaves out, whatever the default is by now.
    if (!states(key) && !shapes_checkpoints(key) && get_setting(recipe, key) == default_setting(key)) continue;
    // A DeepSpeed config has filled in its settings already.
    if (key != "output" && key != "deepspeed" && news.contains(key) && value != "auto" &&
        find_setting(key).applies(recipe)) {
      request.overrides.push_back(fmt::format("{}={}", key, get_setting(recipe, key)));
    }
  }
  return request;
}

}  // namespace trainyard
