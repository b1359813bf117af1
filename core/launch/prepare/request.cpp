#include "launch/prepare/request.h"

#include <fmt/format.h>

#include <algorithm>

#include "recipe/draft.h"
#include "recipe/settings.h"
#include "recipe/settings_file.h"
#include "recipe/yaml/recipe_yaml.h"
#include "run/run_folder.h"

namespace trainyard {

Json terms_of(const RunRequest& request) {
  const ResumeRequest& resume = request.resume;
  Json terms = {{"the command", request.recipe ? "train" : "resume"},
                {"--resume-if-present", request.resume_if_present},
                {"--allow-changed-inputs", resume.allow_changed_inputs}};
  if (request.recipe) {
    const Recipe recipe = read_recipe(*request.recipe, resume.overrides);
    for (const Setting& setting : settings()) terms[setting.key] = setting.read(recipe);
  } else {
    // Not the run's recipe: the leader may be replacing that.
    terms["the run"] = run_path(resume.run).string();
    terms["--from"] = resume.from;
    terms["--into"] = resume.into ? run_path(*resume.into).string() : "";
    terms["the overrides"] = resume.overrides;
  }
  return terms;
}

std::optional<std::string> disagreement(const std::string& they, const Json& their_terms, const std::string& leader,
                                        const Json& leaders_terms) {
  for (const auto& [key, value] : leaders_terms.items()) {
    const std::string theirs = json_line(their_terms.value(key, Json()));
    if (theirs == json_line(value)) continue;
    return fmt::format("{} has {} for {}, but {} has {}. Give every machine the same command, recipe and paths.", they,
                       theirs, key, leader, json_line(value));
  }
  return std::nullopt;
}

PreparedRun prepare_run(const RunRequest& request, const Spread& spread, const ProgressSink& progress) {
  if (!request.recipe) return prepare_resume(request.resume, spread, progress);

  const Recipe recipe = read_recipe(*request.recipe, request.resume.overrides);
  if (spread.ranks && recipe.parallel.ranks.value_or(*spread.ranks) != *spread.ranks) {
    throw SettingError("parallel.ranks", fmt::format("The recipe asks for {}, but the launcher started {}. Use auto.",
                                                     *recipe.parallel.ranks, *spread.ranks));
  }
  if (!request.resume_if_present || !holds_run(recipe.output)) return prepare_new_run(recipe, spread, progress);

  const Draft draft = read_draft(request.recipe->empty() ? "" : read_settings_file(*request.recipe), {});
  const auto states = [&](const std::string& key) {
    return draft.lines.contains(key) || std::ranges::any_of(request.resume.overrides, [&](const std::string& change) {
             // An override may set a whole section.
             return (key + ".").starts_with(change.substr(0, change.find('=')) + ".");
           });
  };
  ResumeRequest resume = resume_request_for(recipe, states);
  resume.allow_changed_inputs = request.resume.allow_changed_inputs;
  try {
    return prepare_resume(resume, spread, progress);
  } catch (const NothingLeft& complete) {
    // A job script that runs again after its run has finished has nothing to be sorry for.
    throw AlreadyComplete(complete.what(), recipe.output);
  }
}

}  // namespace trainyard
