#pragma once

#include <filesystem>
#include <string>

#include "recipe/choices.h"

namespace trainyard {

/// Where things are in a run folder.
namespace run_files {

constexpr const char* kRecipe = "recipe.yaml";
constexpr const char* kModel = "model";
constexpr const char* kMetrics = "metrics.jsonl";
constexpr const char* kSamples = "samples.jsonl";
constexpr const char* kChanges = "changes.json";
constexpr const char* kEvents = "events.jsonl";
constexpr const char* kCheckpoints = "checkpoints";
constexpr const char* kControl = "control";
constexpr const char* kStatus = "control/status.json";
constexpr const char* kInputs = "control/inputs.json";
constexpr const char* kChosen = "control/chosen.json";  ///< The keys whose values in the recipe the planner chose.
constexpr const char* kData = "control/data.json";
constexpr const char* kUnfinished = "control/unfinished";  ///< There while a launch fills a new folder.
constexpr const char* kReserve = "control/reserve";
constexpr const char* kCommands = "control/commands";
constexpr const char* kFailures = "control/failures";
constexpr const char* kLogs = "logs";
constexpr const char* kTensorBoard = "tensorboard";

}  // namespace run_files

/// Absolute, with no `..` or trailing slash, so that its filename() is the run's name.
std::filesystem::path run_path(const std::filesystem::path& folder);

/// The file that takes a rank's standard output and error.
std::filesystem::path rank_log(const std::filesystem::path& run, int rank);

/// Whether `folder` holds a run, in any state.
bool holds_run(const std::filesystem::path& folder);

/// Throws InputError unless `folder` holds a run.
void require_run(const std::filesystem::path& folder);

/// Throws SettingError under `output` unless a new run can be made in `folder`. Changes nothing.
void require_free_output(const std::filesystem::path& folder);

/// `folder` if it is missing, empty or left by a launch that failed, or else the first of `folder`-2, `folder`-3, ...
/// that is.
std::filesystem::path free_run_path(const std::filesystem::path& folder);

/// Removes what a launch that failed has put into the folder, whose lock the caller holds.
void clear_unfinished_run(const std::filesystem::path& folder);
/// Moves that into a folder `unfinished` instead. The user may have added to what a killed launch left.
void set_unfinished_run_aside(const std::filesystem::path& folder);

/// A sentence for a run that cannot go on.
std::string way_to_start_again(const std::filesystem::path& run);

/// The run's resolved recipe, with `output` set to where the folder is now. Throws InputError if `run` holds no run, or
/// one of a newer format, or if the recipe is cut short.
Recipe read_run_recipe(const std::filesystem::path& run);

/// Makes recipe.output a run, or replaces its recipe. The caller holds the folder's lock.
void write_run_recipe(const Recipe& recipe);
/// What that writes.
std::string run_recipe_text(const Recipe& recipe);

struct InputFingerprints {
  std::string data;
  std::string model;  ///< Of the frozen weights. Empty where there are none.

  bool operator==(const InputFingerprints&) const = default;
};

/// Those that the run was last launched with. Ranks that are restarted read the inputs anew, and must find the same.
InputFingerprints read_input_fingerprints(const std::filesystem::path& run);
void write_input_fingerprints(const std::filesystem::path& run, const InputFingerprints& inputs);

}  // namespace trainyard
