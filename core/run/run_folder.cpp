#include "run/run_folder.h"

#include <fmt/format.h>
#include <unistd.h>

#include <array>

#include "base/error.h"
#include "base/files.h"
#include "base/format.h"
#include "recipe/draft.h"
#include "recipe/moved_run.h"
#include "recipe/settings_file.h"
#include "recipe/values.h"
#include "recipe/yaml/recipe_yaml.h"
#include "run/run_lock.h"

namespace trainyard {
namespace {

/// The names that a run creates beside its control folder, which could collide with the user's own files.
constexpr std::array kRunEntries = {run_files::kRecipe,  run_files::kModel,      run_files::kMetrics,
                                    run_files::kSamples, run_files::kGroups,     run_files::kReference,
                                    run_files::kStart,   run_files::kTeacher,    run_files::kChanges,
                                    run_files::kEvents,  run_files::kCheckpoints};

bool path_exists(const fs::path& path) {
  std::error_code unreadable;
  return fs::exists(path, unreadable);
}

bool is_unfinished(const fs::path& folder) {
  return path_exists(folder / run_files::kUnfinished) && !path_exists(folder / run_files::kRecipe);
}

bool is_free(const fs::path& folder) {
  std::error_code unreadable;
  return !path_exists(folder) || (fs::is_directory(folder) && fs::is_empty(folder, unreadable)) ||
         (is_unfinished(folder) && !is_locked(folder));
}

/// Detects a truncated recipe, whose missing settings would silently take their defaults. Every release has written
/// generate.max_new_tokens, which is in the last section.
void require_complete_recipe(const fs::path& file) {
  const std::string text = read_settings_file(file);
  const Draft draft = read_draft(text, {});
  if (text.ends_with('\n') && (!draft.is_readable || draft.lines.contains("generate.max_new_tokens"))) return;
  throw FileError(file,
                  "The file is cut short, or lacks its final newline. Restore it: each checkpoint's manifest.json has "
                  "a copy, as \"recipe\".");
}

void require_writable(const fs::path& folder) {
  fs::path existing = folder;
  while (!path_exists(existing)) existing = existing.parent_path();
  if (!fs::is_directory(existing)) {
    throw SettingError("output", fmt::format("{} is a file. Choose a folder.", existing.string()));
  }
  if (::access(existing.c_str(), W_OK | X_OK) != 0) {
    throw SettingError(
        "output", fmt::format("You do not have permission to write to {}. Choose another folder.", existing.string()));
  }
}

}  // namespace

fs::path run_path(const fs::path& folder) { return resolve_path(folder.string(), fs::path(".")); }

fs::path rank_log(const fs::path& run, int rank) { return run / run_files::kLogs / fmt::format("rank_{}.log", rank); }

bool is_run_folder(const fs::path& folder) {
  // Users have files called recipe.yaml too.
  return path_exists(folder / run_files::kRecipe) &&
         (path_exists(folder / run_files::kControl) || path_exists(folder / run_files::kEvents));
}

void require_run(const fs::path& folder) {
  if (is_run_folder(folder)) return;
  throw FileError(folder, fmt::format("{} `trainyard runs` lists your runs.",
                                      path_exists(folder) ? "This is not a run folder." : "There is no such run."));
}

void require_free_output(const fs::path& folder) {
  if (is_run_folder(folder)) {
    throw SettingError("output", fmt::format("{0} already holds a run. Continue it with `trainyard resume {2}`, or "
                                             "choose another folder, as in output={1}.",
                                             folder.string(), shell_quote(free_run_path(folder)), shell_quote(folder)));
  }
  for (const char* name : kRunEntries) {
    if (!path_exists(folder / name) || is_unfinished(folder)) continue;
    throw SettingError("output",
                       fmt::format("{} already contains {}, which a run would overwrite. Choose another folder.",
                                   folder.string(), name));
  }
  require_writable(run_path(folder));
}

fs::path free_run_path(const fs::path& folder) {
  const fs::path first = run_path(folder);
  fs::path candidate = first;
  for (int number = 2; !is_free(candidate); ++number) candidate = fmt::format("{}-{}", first.string(), number);
  return candidate;
}

void clear_unfinished_run(const fs::path& folder) {
  if (!is_unfinished(folder)) return;
  for (const char* name : kRunEntries) fs::remove_all(folder / name);
  fs::remove(folder / run_files::kUnfinished);
}

void set_unfinished_run_aside(const fs::path& folder) {
  if (!is_unfinished(folder)) return;
  const fs::path aside = free_run_path(folder / "unfinished");
  for (const char* name : kRunEntries) {
    if (!path_exists(folder / name)) continue;
    fs::create_directories(aside);
    fs::rename(folder / name, aside / name);
  }
}

std::string retrain_advice(const fs::path& run) {
  return fmt::format("To train from the start in a new folder, use `trainyard train {} output={}`.",
                     shell_quote(run / run_files::kRecipe), shell_quote(free_run_path(run)));
}

Recipe read_run_recipe(const fs::path& run) {
  require_run(run);
  require_complete_recipe(run / run_files::kRecipe);
  Recipe recipe = read_recipe(run / run_files::kRecipe);
  follow_moved_run(recipe, run_path(run));
  return recipe;
}

void write_run_recipe(const Recipe& recipe) {
  for (const char* folder : {run_files::kControl, run_files::kLogs}) fs::create_directories(recipe.output / folder);
  replace_file(recipe.output / run_files::kRecipe, run_recipe_text(recipe));
}

std::string run_recipe_text(const Recipe& recipe) {
  return fmt::format("format: {}\n{}", kRunFormat, recipe_to_yaml(recipe));
}

InputFingerprints read_input_fingerprints(const fs::path& run) {
  const Json json = read_json(run / run_files::kInputs);
  return {json.at("data"), json.at("model")};
}

void write_input_fingerprints(const fs::path& run, const InputFingerprints& inputs) {
  replace_file(run / run_files::kInputs, json_document({{"data", inputs.data}, {"model", inputs.model}}));
}

}  // namespace trainyard
