#pragma once

#include <filesystem>
#include <string>

#include "recipe/choices.h"

// The layout of a run folder, and the functions that check one, create one and read its recipe.

namespace trainyard {

/// Paths relative to the run folder.
namespace run_files {

constexpr const char* kRecipe = "recipe.yaml";
constexpr const char* kModel = "model";
constexpr const char* kMetrics = "metrics.jsonl";
constexpr const char* kSamples = "samples.jsonl";
constexpr const char* kGroups = "groups.jsonl";
constexpr const char* kReference = "reference.jsonl";
constexpr const char* kStart = "start";  ///< The weights that the run took from another run.
constexpr const char* kTeacher = "teacher";
constexpr const char* kChanges = "changes.json";
constexpr const char* kEvents = "events.jsonl";
constexpr const char* kCheckpoints = "checkpoints";
constexpr const char* kControl = "control";
constexpr const char* kStatus = "control/status.json";
constexpr const char* kInputs = "control/inputs.json";
constexpr const char* kChosen = "control/chosen.json";  ///< The keys of the settings that the planner chose.
constexpr const char* kData = "control/data.json";
constexpr const char* kUnfinished = "control/unfinished";  ///< Exists while a launch fills a new folder.
constexpr const char* kReserve = "control/reserve";        ///< Holds disk space for the run's last writes.
constexpr const char* kCommands = "control/commands";
constexpr const char* kFailures = "control/failures";
constexpr const char* kLogs = "logs";
constexpr const char* kTensorBoard = "tensorboard";

}  // namespace run_files

/// Returns the absolute path with no `..` or trailing slash, so that its filename() is the run's name.
std::filesystem::path run_path(const std::filesystem::path& folder);

/// The file that receives a rank's standard output and error.
std::filesystem::path rank_log(const std::filesystem::path& run, int rank);

/// Whether `folder` contains a run, in any state.
bool is_run_folder(const std::filesystem::path& folder);

/// Throws InputError unless `folder` contains a run.
void require_run(const std::filesystem::path& folder);

/// Throws SettingError for `output` unless a new run can be created in `folder`. Changes nothing.
void require_free_output(const std::filesystem::path& folder);

/// Returns the first of `folder`, `folder`-2, `folder`-3, ... that is missing, empty or left over from a failed launch.
std::filesystem::path free_run_path(const std::filesystem::path& folder);

/// Deletes the files that a failed launch wrote to the folder. The caller holds the folder's lock.
void clear_unfinished_run(const std::filesystem::path& folder);
/// Moves those files to a subfolder `unfinished` instead, since the user may have added to what a killed launch left.
void set_unfinished_run_aside(const std::filesystem::path& folder);

/// Returns a sentence with the command that retrains, from the start, a run that cannot be resumed.
std::string retrain_advice(const std::filesystem::path& run);

/// Reads the run's resolved recipe, with `output` set to the folder's current path. Throws InputError if `run` is not a
/// run folder, has a newer format, or has a truncated recipe.
Recipe read_run_recipe(const std::filesystem::path& run);

/// Writes the recipe into recipe.output, which makes that folder a run. The caller holds the folder's lock.
void write_run_recipe(const Recipe& recipe);
/// The text that write_run_recipe() writes.
std::string run_recipe_text(const Recipe& recipe);

struct InputFingerprints {
  std::string data;
  std::string model;  ///< The fingerprint of the frozen weights. Empty if there are none.

  bool operator==(const InputFingerprints&) const = default;
};

/// Reads the fingerprints of the run's last launch. Restarted ranks read the inputs again, and must find the same.
InputFingerprints read_input_fingerprints(const std::filesystem::path& run);
void write_input_fingerprints(const std::filesystem::path& run, const InputFingerprints& inputs);

}  // namespace trainyard
