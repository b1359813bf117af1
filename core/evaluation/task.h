#pragma once

#include <cstdint>
#include <filesystem>
#include <limits>

#include "base/json.h"
#include "evaluation/inputs/eval_rows.h"
#include "saved_model/saved_model.h"

// What a command asks the engine's ranks to measure. The two exchange files in a temporary folder.

namespace trainyard {

namespace task_files {
constexpr const char* kTask = "task.json";
constexpr const char* kProgress = "progress.json";
constexpr const char* kLosses = "losses.json";
}  // namespace task_files

enum class ScoredData : std::uint8_t {
  kFile,        ///< The recipe's data.validation, read alone.
  kValidation,  ///< The run's validation rows.
  kTraining,    ///< The run's training samples, for their losses only.
};

struct EvalTask {
  ScoredData data = ScoredData::kValidation;
  std::int64_t limit = std::numeric_limits<std::int64_t>::max();
  AnswerKind kind = AnswerKind::kNone;
  std::string checkpoint;  ///< Its folder. Empty for the model's own weights.
  bool compares = false;
  std::string baseline_checkpoint;  ///< As `checkpoint`, for the model to compare with.
  bool measures_forgetting = false;
  bool measures_start = false;       ///< Also the losses under the starting weights, which rewards are relative to.
  std::string teacher;               ///< The folder of the run's kept teacher. Empty for no teacher_kl.
  std::vector<std::string> scorers;  ///< The ranks run none, but they decide what is answered, and how.
};

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(EvalTask, data, limit, kind, checkpoint, compares, baseline_checkpoint,
                                   measures_forgetting, measures_start, teacher, scorers)

/// Throws InputError.
Dataset load_scored_data(const SavedModel& model, ScoredData data, const ProgressSink& progress);

/// Runs the task in the layout of the model's recipe, and returns the outputs before any scorer has run. Throws if a
/// rank fails, and kills the ranks if `progress` throws.
Evaluation run_eval_task(const SavedModel& model, const EvalTask& task, const ProgressSink& progress);

/// Like run_eval_task() for ScoredData::kTraining. Returns what training_losses() does.
std::vector<double> run_loss_task(const SavedModel& model, const ProgressSink& progress);

}  // namespace trainyard
