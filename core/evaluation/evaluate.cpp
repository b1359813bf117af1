#include "evaluation/evaluate.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/files.h"
#include "evaluation/finish.h"
#include "evaluation/inputs/general_prompts.h"
#include "evaluation/inputs/run_needs.h"
#include "evaluation/pairing.h"
#include "evaluation/placement.h"
#include "evaluation/run_job.h"
#include "evaluation/task.h"
#include "evaluation/task_choice.h"
#include "modalities/text/1_find_files.h"
#include "recipe/settings.h"
#include "recipe/values.h"
#include "recipe/yaml/recipe_yaml.h"
#include "saved_model/named_model.h"

namespace trainyard {
namespace {

struct Overrides {
  std::vector<std::string> data;    ///< What is scored, and how.
  std::vector<std::string> layout;  ///< Where it runs.
};

Overrides sort_overrides(const EvalRequest& request) {
  Overrides sorted;
  for (const std::string& change : request.overrides) {
    const auto sets = [&](std::initializer_list<std::string_view> starts) {
      return std::ranges::any_of(starts, [&](std::string_view start) { return change.starts_with(start); });
    };
    if (sets({"parallel.", "train.precision=", "train.micro_batch_tokens="})) {
      sorted.layout.push_back(change);
    } else if (sets({"eval.", "objective.teacher=", "objective.reward"}) ||
               (!request.file.empty() && sets({"data.", "task="}) &&
                !sets({"data.train=", "data.validation", "data.weights="}))) {
      sorted.data.push_back(change);
    } else {
      throw InputError(
          fmt::format("Cannot use \"{}\". `eval` takes one file, and then key=value for eval and parallel "
                      "settings, the teacher or the rewards, or for the data settings that say how to read that file.",
                      change));
    }
  }
  return sorted;
}

bool names_checkpoint(const std::string& name) {
  return name == "best" || name == "latest" || name.starts_with("step:") || name.starts_with("epoch:");
}

std::string baseline_name(const SavedModel& baseline, const std::string& against) {
  if (names_checkpoint(against)) return fmt::format("step {}", baseline.checkpoint->position.step);
  return against == "base" ? base_name(baseline.source) : model_name(against);
}

/// Makes the recipe describe the file as its only data. Nothing that the run left out of its own data is left out here.
void use_file(SavedModel& model, const fs::path& file, bool is_run) {
  if (!fs::exists(file) && file.string().find_first_of("*?[") == std::string::npos) {
    throw FileError(file, "There is no such file.");
  }
  Recipe& recipe = model.recipe;
  DataSettings& data = recipe.data;
  data.validation = {resolve_path(file, fs::current_path())};
  data.validation_fraction = 0;
  data.exclude.clear();
  data.on_bad_row = BadRowPolicy::kError;
  data.on_long_row = LongRowPolicy::kCut;
  if (!is_run) {
    // A recipe must name both, though neither is used.
    data.train = {recipe.output = "/"};
    if (traits_of(recipe.task).has_text_rows) {
      const bool is_plain = fs::is_regular_file(file) && identify_data_file("FILE", file).format == FileFormat::kText;
      recipe.task = is_plain ? Task::kPretrain : Task::kSft;
    }
  }
  if (!model.source.has_tokenizer()) return;
  constexpr std::int64_t kWindow = 1024;
  const std::int64_t context = model.source.spec.decoder().max_positions;
  if (!traits_of(recipe.task).is_completion()) data.max_length = context;
  if (data.max_length == kAutomatic) data.max_length = std::min(context, kWindow);
}

/// Errors name the command's FILE, not the setting that holds it here.
Dataset load_data(const SavedModel& model, ScoredData data, const ProgressSink& progress) try {
  return load_scored_data(model, data, progress);
} catch (const SettingError& error) {
  if (data != ScoredData::kFile || error.key() != "data.validation") throw;
  throw InputError(error.problem());
}

/// Returns the run's training data if it can be read. Throws if the validation rows can no longer be told from it.
std::optional<Job> find_training_data(const SavedModel& model, ScoredData data, std::vector<std::string>& notices,
                                      const ProgressSink& progress) {
  std::optional<Job> job;
  try {
    job = open_run_data(model.recipe.output, progress);
  } catch (const InputError& error) {
    if (data != ScoredData::kFile) throw;
    notices.push_back(fmt::format("Rows that were trained on are not marked. {}", error.what()));
    return job;
  }
  if (has_run_data(*job)) return job;
  if (data == ScoredData::kValidation && job->recipe.data.validation.empty()) {
    throw InputError(ErrorKind::kChangedInputs,
                     "The training data has changed since the run, so its held-out rows cannot be found. Restore the "
                     "data, or name a data file to score.");
  }
  notices.emplace_back("The training data has changed since the run, so the marks of trained-on rows may be wrong.");
  return job;
}

/// Lets the ranks load the run's base model or another of its checkpoints too. The result holds that checkpoint's lock.
SavedModel add_baseline(SavedModel& model, const EvalRequest& request, EvalTask& task, const ProgressSink& progress) {
  if (!model.checkpoint) {
    throw InputError(fmt::format("{} is not a run, so it has no {}. Name another model after --against.", request.model,
                                 request.against == "base" ? "base model" : "checkpoints"));
  }
  task.compares = true;
  if (request.against != "base") {
    SavedModel baseline = SavedModel::of_run(
        request.model, {.from = request.against, .base_model = request.options.base_model}, progress);
    task.baseline_checkpoint = fs::absolute(baseline.checkpoint->path);
    return baseline;
  }
  SavedModel baseline = fetch_starting_weights(model, request.model, request.options.base_model, progress);
  task.measures_forgetting = task.kind != AnswerKind::kNone || request.scorers.empty();
  if (task.measures_forgetting) load_general_prompts(model.recipe, model.source);
  return baseline;
}

/// Lets the ranks load the starting weights, which the rewards are relative to.
void add_start(SavedModel& model, const EvalRequest& request, EvalTask& task, const ProgressSink& progress) {
  if (!model.checkpoint) {
    throw InputError(fmt::format(
        "{} is not a run, so it has no starting weights for this task's rewards. With task=simpo, pairs are scored by "
        "their mean log-probability.",
        request.model));
  }
  task.measures_start = true;
  if (request.against != "base") fetch_starting_weights(model, request.model, request.options.base_model, progress);
}

/// Opens another model, to read the same data as `model`.
SavedModel open_other(const SavedModel& model, const std::string& name, const ProgressSink& progress) {
  SavedModel other = open_named_model(name, {}, progress);
  const bool both_read_text = traits_of(other.recipe.task).has_text_rows && traits_of(model.recipe.task).has_text_rows;
  if (!both_read_text && other.recipe.task != model.recipe.task) {
    throw InputError(fmt::format("{} takes another kind of data, so the two cannot be compared.", name));
  }
  const DataSettings own = std::exchange(other.recipe.data, model.recipe.data);
  DataSettings& data = other.recipe.data;
  // A model that was tuned for the same answers is asked in its own way.
  const bool rates_alike = is_preference(other.recipe.task) == is_preference(model.recipe.task);
  if (rates_alike && own.columns.contains("response") && data.columns.contains("response") &&
      own.columns.at("response") == data.columns.at("response")) {
    data.columns = own.columns;
    data.system = own.system;
  }
  if (other.source.has_tokenizer())
    data.max_length = std::min(data.max_length, other.source.spec.decoder().max_positions);
  other.recipe.task = model.recipe.task;
  other.recipe.output = model.recipe.output;
  other.recipe.eval = model.recipe.eval;
  other.recipe.objective = model.recipe.objective;
  other.recipe.generate.prompts.clear();
  other.source.use_system(other.recipe);
  return other;
}

/// Runs another model's task, and marks the rows that its own run was trained on.
Evaluation run_other(SavedModel& other, const std::string& name, const EvalTask& task, const ProgressSink& progress) {
  Evaluation evaluation = run_eval_task(other, task, progress);
  if (!other.checkpoint) return evaluation;
  try {
    mark_trained_rows(evaluation.rows, *other.source.modality, load_scored_data(other, task.data, progress),
                      open_run_data(name, progress).train);
  } catch (const InputError& error) {
    other.notices.push_back(fmt::format("Rows that it was trained on are not marked. {}", error.what()));
  }
  return evaluation;
}

std::vector<std::string> named_scorers(const EvalRequest& request, const Recipe& recipe) {
  std::vector<std::string> names;
  for (const std::string& typed : request.scorers.empty() ? recipe.eval.scorers : request.scorers) {
    // These figures need no scorer.
    constexpr std::array<std::string_view, 2> kAlwaysScored = {"loss", "perplexity"};
    const bool is_built_in =
        (traits_of(recipe.task).takes_files() && (typed == "wer" || typed == "cer" || typed == "accuracy")) ||
        (is_preference(recipe.task) && (typed == "reward_accuracy" || typed == "reward_margin")) ||
        (recipe.task == Task::kDistill && typed == "teacher_kl") || (recipe.task == Task::kGrpo && typed == "reward");
    if (is_built_in || std::ranges::count(kAlwaysScored, typed) > 0 || std::ranges::count(names, typed) > 0) continue;
    names.push_back(Scorer(typed).name());
  }
  return names;
}

AnswerKind kind_for(const EvalRequest& request, const Recipe& recipe, const Dataset& dataset) {
  const auto is_loss = [](const std::string& name) { return name == "loss" || name == "perplexity"; };
  if (!request.scorers.empty() && std::ranges::all_of(request.scorers, is_loss)) {
    if (recipe.task != Task::kGrpo) return AnswerKind::kNone;
    throw InputError("Prompts have no loss. Leave out --scorer, or name a file with replies and add task=sft.");
  }
  const AnswerKind kind = answer_kind(recipe, dataset);
  if (kind != AnswerKind::kNone || request.scorers.empty()) return kind;
  throw InputError(
      "A scorer needs rows with a prompt and a reply, but these are read as plain text. Leave out --scorer, or add "
      "task=sft and data.columns.");
}

void describe_models(EvaluationInfo& info, const EvalRequest& request, const SavedModel& model,
                     const std::optional<SavedModel>& baseline) {
  info.model = model_name(request.model);
  if (model.checkpoint) info.step = model.checkpoint->position.step;
  info.baseline_is_base = request.against == "base";
  if (baseline) {
    info.baseline = baseline_name(*baseline, request.against);
    for (const std::string& notice : baseline->notices) info.notices.push_back(info.baseline + ": " + notice);
  }
  if (!request.file.empty()) info.data = model.recipe.data.validation.front();
  info.notices.insert(info.notices.begin(), model.notices.begin(), model.notices.end());
}

}  // namespace

Evaluation evaluate(const EvalRequest& request, const ProgressSink& progress) {
  const Overrides overrides = sort_overrides(request);
  SavedModel model = open_named_model(request.model, request.options, progress);
  const bool is_run = model.checkpoint.has_value();
  if (request.file.empty() && !is_run) throw InputError(request.model + " is not a run. Name a data file to score.");
  if (!request.file.empty()) use_file(model, request.file, is_run);
  model.recipe = with_overrides(model.recipe, overrides.data);
  const auto sets_task = [](const std::string& change) { return change.starts_with("task="); };
  if (!request.file.empty() && std::ranges::none_of(overrides.data, sets_task)) fit_task_to_file(model.recipe);
  apply_default_rules(model.recipe);
  model.source.use_system(model.recipe);
  model.recipe.eval.scorers = named_scorers(request, model.recipe);
  check_rewards(model.recipe);

  EvalTask task{.data = request.file.empty() ? ScoredData::kValidation : ScoredData::kFile,
                .scorers = model.recipe.eval.scorers};
  if (request.limit) task.limit = *request.limit;
  const std::optional<Job> trained =
      is_run ? find_training_data(model, task.data, model.notices, progress) : std::nullopt;
  const Dataset dataset = load_data(model, task.data, progress);
  if (task.data == ScoredData::kFile) std::ranges::copy(dataset.notices(), std::back_inserter(model.notices));
  task.kind = kind_for(request, model.recipe, dataset);
  model.recipe.eval.max_new_tokens = max_answer_tokens(model.recipe, dataset);
  if (has_relative_rewards(model.recipe)) add_start(model, request, task, progress);
  const std::optional<ModelSource> teacher = find_teacher(model, request.model, task, progress);
  const ModelSpec* teacher_spec = teacher ? &teacher->spec : nullptr;

  std::optional<SavedModel> baseline;
  EvalTask other_task;
  if (request.against == "base" || names_checkpoint(request.against)) {
    baseline = add_baseline(model, request, task, progress);
  } else if (!request.against.empty()) {
    baseline = open_other(model, request.against, progress);
    other_task = task_for_other(*baseline, task, teacher);
    load_data(*baseline, task.data, progress);
    place_model(*baseline, overrides.layout, progress, teacher_spec);
  }
  place_model(model, overrides.layout, progress, teacher_spec);

  Evaluation evaluation = run_eval_task(model, task, progress);
  if (baseline && !task.compares) pair_with(evaluation, run_other(*baseline, request.against, other_task, progress));
  if (trained) mark_trained_rows(evaluation.rows, *model.source.modality, dataset, trained->train);

  describe_models(evaluation.info, request, model, baseline);
  finish_evaluation(evaluation, validation_scorers(model.recipe), model.recipe, trained ? &*trained : nullptr, [&] {
    if (progress) progress({"Scoring the answers"});
  });
  return evaluation;
}

}  // namespace trainyard
