#include "run/run_folder.h"

#include <fmt/format.h>
#include <unistd.h>

#include "base/error.h"
#include "base/files.h"
#include "base/wording.h"
#include "recipe/values.h"
#include "recipe/yaml.h"

namespace trainyard {
namespace {

bool is_there(const fs::path& path) {
  std::error_code unreadable;
  return fs::exists(path, unreadable);
}

void require_writable(const fs::path& folder) {
  fs::path existing = folder;
  while (!is_there(existing)) existing = existing.parent_path();
  if (!fs::is_directory(existing)) {
    throw SettingError("output", fmt::format("{} is a file. Name a folder.", existing.string()));
  }
  if (::access(existing.c_str(), W_OK | X_OK) != 0) {
    throw SettingError("output", fmt::format("You may not write to {}. Name another folder.", existing.string()));
  }
}

}  // namespace

fs::path run_path(const fs::path& folder) { return resolve_path(folder.string(), fs::path(".")); }

fs::path rank_log(const fs::path& run, int rank) { return run / run_files::kLogs / fmt::format("rank_{}.log", rank); }

bool holds_run(const fs::path& folder) {
  // Users have files called recipe.yaml too.
  return is_there(folder / run_files::kRecipe) &&
         (is_there(folder / run_files::kControl) || is_there(folder / run_files::kEvents));
}

void require_run(const fs::path& folder) {
  if (holds_run(folder)) return;
  throw FileError(folder, fmt::format("{} `trainyard runs` lists your runs.",
                                      is_there(folder) ? "This is not a run folder." : "There is no such run."));
}

void require_free_output(const fs::path& folder) {
  if (holds_run(folder)) {
    throw SettingError("output", fmt::format("{0} already holds a run. Go on with `trainyard resume {2}`, or name "
                                             "another folder, as in output={1}.",
                                             folder.string(), shell_word(free_run_path(folder)), shell_word(folder)));
  }
  for (const char* name : {run_files::kRecipe, run_files::kModel, run_files::kMetrics, run_files::kSamples,
                           run_files::kChanges, run_files::kEvents, run_files::kCheckpoints}) {
    if (!is_there(folder / name)) continue;
    throw SettingError("output", fmt::format("{} has a {} of its own, which a run would replace. Name another folder.",
                                             folder.string(), name));
  }
  require_writable(run_path(folder));
}

fs::path free_run_path(const fs::path& folder) {
  const fs::path first = run_path(folder);
  fs::path candidate = first;
  std::error_code unreadable;
  for (int number = 2; is_there(candidate) && !(fs::is_directory(candidate) && fs::is_empty(candidate, unreadable));
       ++number) {
    candidate = fmt::format("{}-{}", first.string(), number);
  }
  return candidate;
}

Recipe read_run_recipe(const fs::path& run) {
  require_run(run);
  Recipe recipe = read_recipe(run / run_files::kRecipe);
  recipe.output = run_path(run);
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
