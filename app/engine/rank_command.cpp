#include <fmt/format.h>

#include <iostream>

#include "commands.h"
#include "recipe/yaml.h"
#include "run/launch.h"
#include "run/run_writer.h"
#include "train/trainer.h"

namespace trainyard::engine {
namespace {

PreparedRun prepare_run(const Arguments& arguments, int ranks) {
  ResumeRequest request{.run = arguments.subject,
                        .from = arguments.from,
                        .overrides = arguments.overrides,
                        .allow_changed_inputs = arguments.allow_changed_inputs};
  if (!arguments.into.empty()) request.into = arguments.into;
  if (arguments.command == "train") {
    Recipe recipe = read_recipe(arguments.subject, arguments.overrides);
    if (recipe.parallel.ranks.value_or(ranks) != ranks) {
      throw SettingError("parallel.ranks", fmt::format("The recipe asks for {}, but the launcher started {}. Use auto.",
                                                       *recipe.parallel.ranks, ranks));
    }
    recipe.parallel.ranks = ranks;
    if (!arguments.resume_if_present || !holds_run(recipe.output)) return prepare_new_run(recipe, {});
    request = resume_request_for(recipe);
  }
  request.overrides.push_back(fmt::format("parallel.ranks={}", ranks));
  return prepare_resume(request, {});
}

/// Under another launcher, rank 0 does what `trainyard` does before it starts ranks, and keeps the lock in `prepared`.
/// Returns the run's folder, or nothing if --resume-if-present finds the run complete.
std::optional<fs::path> agree_on_run(const Arguments& arguments, const Group& control,
                                     std::optional<PreparedRun>& prepared) {
  if (inherits_lock(arguments.subject)) return arguments.subject;

  Json outcome = Json::object();
  try {
    if (control.rank() == 0) {
      prepared.emplace(prepare_run(arguments, control.size()));
      outcome["run"] = prepared->recipe.output.string();
    }
  } catch (const InputError& error) {
    const bool is_complete = arguments.resume_if_present && dynamic_cast<const NothingLeft*>(&error) != nullptr;
    outcome[is_complete ? "notice" : "error"] = error.what();
  }
  outcome = control.exchange(outcome).front();
  if (outcome.contains("error")) throw InputError(outcome["error"].get<std::string>());
  if (outcome.contains("run")) return outcome["run"].get<std::string>();
  if (control.rank() == 0) std::cerr << outcome["notice"].get<std::string>() << "\n";
  return std::nullopt;
}

/// LibTorch's errors end in a stack trace, which belongs in the log and not in the run's status.
std::string brief_message(const std::exception& error) {
  const auto* torch_error = dynamic_cast<const c10::Error*>(&error);
  return torch_error != nullptr ? torch_error->what_without_backtrace() : error.what();
}

}  // namespace

void be_rank(const Arguments& arguments) {
  const std::atomic<bool>& interrupted = catch_stop_signals();
  const RankPlace place = RankPlace::from_environment();
  prepare_host(place.threads);

  // These outlive the handler below, so that a failure never waits in a process group's destructor.
  std::optional<Meeting> meeting;
  std::optional<PreparedRun> prepared;
  std::optional<fs::path> run;
  Mesh mesh;
  try {
    meeting.emplace(place);
    run = agree_on_run(arguments, meeting->control(), prepared);
    if (run) {
      const Recipe recipe = read_run_recipe(*run);
      const Job job = prepare_job(recipe, ModelSource::open_kept(recipe.model, *run / run_files::kModel), {});
      mesh = meeting->form_mesh(job.recipe.parallel);
      train(job, mesh, interrupted);
    }
  } catch (const std::exception& error) {
    if (run) report_rank_failure(*run, place.rank, brief_message(error));
    exit_with(error);
  }
  // No rank may close its connections while another still reads from them.
  meeting->control().barrier();
  mesh.data.shut_down();
}

}  // namespace trainyard::engine
