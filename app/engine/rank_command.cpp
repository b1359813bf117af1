#include <fmt/format.h>

#include <cstdlib>
#include <iostream>

#include "base/failure_words.h"
#include "commands.h"
#include "device/memory.h"
#include "launch/prepare/request.h"
#include "launch/ranks/heartbeats.h"
#include "run/logging/run_writer.h"
#include "system/network.h"
#include "train/start_checks.h"
#include "train/trainer.h"
#include "train/verify.h"

namespace trainyard::engine {
namespace {

RunRequest request_in(const Arguments& arguments) {
  RunRequest request{.resume_if_present = arguments.resume_if_present,
                     .resume = {.run = arguments.subject,
                                .from = arguments.from,
                                .overrides = arguments.overrides,
                                .allow_changed_inputs = arguments.allow_changed_inputs}};
  if (arguments.command == "train") request.recipe = arguments.subject;
  if (!arguments.into.empty()) request.resume.into = arguments.into;
  return request;
}

/// Only rank 0's request is carried out, so another that differs would be ignored in silence.
void require_one_request(const RunRequest& request, const Group& control) {
  Json own = {{"name", fmt::format("Rank {} ({})", control.rank(), host_name())}};
  try {
    own["terms"] = terms_of(request);
  } catch (const InputError& error) {
    own["error"] = error.what();
  }
  const std::vector<Json> all = control.exchange(own);
  if (all.front().contains("error")) throw InputError(all.front()["error"].get<std::string>());
  for (const Json& theirs : all) {
    const auto name = theirs["name"].get<std::string>();
    if (theirs.contains("error")) throw InputError(name + ": " + theirs["error"].get<std::string>());
    if (const auto problem = disagreement(name, theirs["terms"], "rank 0", all.front()["terms"])) {
      throw InputError(*problem);
    }
  }
}

/// Under another launcher, rank 0 does what `trainyard` does before it starts ranks, and keeps the lock in `prepared`.
/// Returns the run's folder, or nothing if --resume-if-present finds the run complete.
std::optional<fs::path> agree_on_run(const Arguments& arguments, const Group& control,
                                     std::optional<PreparedRun>& prepared) {
  if (control.exchange(inherits_lock(arguments.subject)).front().get<bool>()) return arguments.subject;
  if (arguments.command.starts_with("verify-")) throw InputError("This is a part of `trainyard verify`. Use that.");

  const RunRequest request = request_in(arguments);
  require_one_request(request, control);
  Json outcome = Json::object();
  try {
    if (control.rank() == 0) {
      prepared.emplace(prepare_run(request, {.ranks = control.size()}, {}));
      outcome["run"] = prepared->recipe.output.string();
    }
  } catch (const AlreadyComplete& complete) {
    std::cerr << complete.what() << "\n";
  } catch (const InputError& error) {
    outcome["error"] = error.what();
  }
  outcome = control.exchange(outcome).front();
  if (outcome.contains("error")) throw InputError(outcome["error"].get<std::string>());
  if (outcome.contains("run")) return outcome["run"].get<std::string>();
  return std::nullopt;
}

Job open_job(const fs::path& run) {
  if (!holds_run(run)) {
    throw FileError(run,
                    "This machine does not see rank 0's run here. All machines must share the folder, at one path.");
  }
  const Recipe recipe = read_run_recipe(run);
  return prepare_job(recipe, ModelSource::open_kept(recipe.model, run / run_files::kModel), {});
}

template <typename... Kinds>
bool is_one_of(const std::exception& error) {
  return ((dynamic_cast<const Kinds*>(&error) != nullptr) || ...);
}

/// CUDA's libraries touch over 100 MB as they unload, even if unused. That would be the process's peak, after it has
/// reported its own.
void skip_unloading_libraries() {
  const auto leave = [](int status, void* /*unused*/) {
    std::cout.flush();
    std::_Exit(status);
  };
  ::on_exit(leave, nullptr);
}

Remedy remedy_for(const std::exception& error) {
  if (is_out_of_memory(error)) return Remedy::kLessMemory;
  return is_one_of<FinalError, InputError>(error) ? Remedy::kNone : Remedy::kRestart;
}

}  // namespace

std::string brief_message(const std::exception& error, const RankPlace& place) {
  const auto* torch_error = dynamic_cast<const c10::Error*>(&error);
  std::string message = torch_error != nullptr ? torch_error->what_without_backtrace() : error.what();
  // What follows is about the allocator's settings, which are already as it advises.
  if (const std::size_t end = message.find(" is free."); end != std::string::npos)
    message.replace(end, std::string::npos, " is free.");
  if (is_out_of_memory(error) && message.find(failure_words::kOutOfMemory) == std::string::npos) {
    message = fmt::format("It ran {}: {}", failure_words::kOutOfMemory, message);
  }
  return place.ranks == 1 ? message : fmt::format("Rank {}: {}", place.rank, message);
}

void be_rank(const Arguments& arguments) {
  start_heartbeat();
  const std::atomic<bool>& interrupted = catch_stop_signals();
  const RankPlace place = RankPlace::take();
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
      Job job = open_job(*run);
      agree_on_plan(job.plan, meeting->control());
      if (job.recipe.train.deterministic) use_deterministic_kernels();
      mesh = connect_ranks(*meeting, job.recipe.parallel, job.plan);
      if (arguments.command == "verify-record") {
        record_steps(job, mesh, arguments.steps);
      } else if (arguments.command == "verify-compare") {
        compare_steps(job, mesh);
      } else {
        train(job, mesh, interrupted);
      }
    }
  } catch (const std::exception& error) {
    if (run) report_rank_failure(*run, {place.rank, brief_message(error, place), remedy_for(error)});
    exit_with(error);
  }
  // No rank may close its connections while another still reads from them.
  meeting->control().barrier();
  mesh.shut_down();
  if (mesh.device.is_cpu()) skip_unloading_libraries();
}

}  // namespace trainyard::engine
