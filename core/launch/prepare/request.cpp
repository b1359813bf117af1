#include "launch/prepare/request.h"

#include <fmt/format.h>

#include <algorithm>

#include "recipe/draft.h"
#include "recipe/settings.h"
#include "recipe/settings_file.h"
#include "recipe/yaml/recipe_yaml.h"
#include "run/run_folder.h"

namespace trainyard {

Json resolve_request(const RunRequest& request) {
  const ResumeRequest& resume = request.resume;
  Json resolved = {{"the command", request.recipe ? "train" : "resume"},
                   {"--resume-if-present", request.resume_if_present},
                   {"--allow-changed-inputs", resume.allow_changed_inputs}};
  if (request.recipe) {
    const Recipe recipe = read_recipe(*request.recipe, resume.overrides);
    for (const Setting& setting : settings()) resolved[setting.key] = setting.read(recipe);
  } else {
    // The run's recipe is left out, since the leader may be rewriting it.
    resolved["the run"] = run_path(resume.run).string();
    resolved["--from"] = resume.from;
    resolved["--into"] = resume.into ? run_path(*resume.into).string() : "";
    resolved["the overrides"] = resume.overrides;
  }
  return resolved;
}

std::optional<std::string> find_request_mismatch(const std::string& name, const Json& request,
                                                 const std::string& leader, const Json& leader_request) {
  for (const auto& [key, value] : leader_request.items()) {
    const std::string found = json_line(request.value(key, Json()));
    if (found == json_line(value)) continue;
    return fmt::format("{} has {} for {}, but {} has {}. Give every machine the same command, recipe and paths.", name,
                       found, key, leader, json_line(value));
  }
  return std::nullopt;
}

PreparedRun prepare_run(const RunRequest& request, const LaunchOptions& launch, const ProgressSink& progress) {
  if (!request.recipe) return prepare_resume(request.resume, launch, progress);

  const Recipe recipe = read_recipe(*request.recipe, request.resume.overrides);
  if (launch.ranks && recipe.parallel.ranks.value_or(*launch.ranks) != *launch.ranks) {
    throw SettingError("parallel.ranks", fmt::format("The recipe asks for {}, but the launcher started {}. Use auto.",
                                                     *recipe.parallel.ranks, *launch.ranks));
  }
  if (!request.resume_if_present || !is_run_folder(recipe.output)) return prepare_new_run(recipe, launch, progress);

  const Draft draft = read_draft(request.recipe->empty() ? "" : read_settings_file(*request.recipe), {});
  const auto is_explicit = [&](const std::string& key) {
    return draft.lines.contains(key) || std::ranges::any_of(request.resume.overrides, [&](const std::string& change) {
             // An override may set a whole section.
             return (key + ".").starts_with(change.substr(0, change.find('=')) + ".");
           });
  };
  ResumeRequest resume = resume_request_for(recipe, is_explicit);
  resume.allow_changed_inputs = request.resume.allow_changed_inputs;
  try {
    return prepare_resume(resume, launch, progress);
  } catch (const NoStepsLeft& complete) {
    // It is not an error for a job script to run again after its run has finished.
    throw AlreadyComplete(complete.what(), recipe.output);
  }
}

}  // namespace trainyard
