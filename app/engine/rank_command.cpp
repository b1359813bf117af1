#include <fmt/format.h>

#include <cstdlib>
#include <iostream>

#include "base/messages.h"
#include "commands.h"
#include "device/memory.h"
#include "failure.h"
#include "job/teacher_source.h"
#include "launch/prepare/request.h"
#include "launch/ranks/heartbeats.h"
#include "parallel/rendezvous.h"
#include "run/logging/run_writer.h"
#include "system/network.h"
#include "train/eval_task.h"
#include "train/loop.h"
#include "train/start_checks.h"
#include "train/verify.h"

namespace trainyard::engine {
namespace {

RunRequest request_from(const Arguments& arguments) {
  RunRequest request{.resume_if_present = arguments.resume_if_present,
                     .resume = {.run = arguments.subject,
                                .from = arguments.from,
                                .overrides = arguments.overrides,
                                .allow_changed_inputs = arguments.allow_changed_inputs}};
  if (arguments.command == "train") request.recipe = arguments.subject;
  if (!arguments.into.empty()) request.resume.into = arguments.into;
  return request;
}

/// Only rank 0's request is run, so a different request on another rank would be silently ignored.
void require_same_request(const RunRequest& request, const Group& control) {
  Json local = {{"name", fmt::format("Rank {} ({})", control.rank(), host_name())}};
  try {
    local["terms"] = resolve_request(request);
  } catch (const InputError& error) {
    local["error"] = to_json(error_info(error));
  }
  const std::vector<Json> all = control.all_gather_object(local);
  if (all.front().contains("error")) throw InputError(error_from(all.front()["error"]));
  for (const Json& other : all) {
    const auto name = other["name"].get<std::string>();
    if (other.contains("error")) {
      ErrorInfo error = error_from(other["error"]);
      error.message = name + ": " + error.message;
      throw InputError(error);
    }
    if (const auto problem = find_request_mismatch(name, other["terms"], "rank 0", all.front()["terms"])) {
      throw InputError(*problem);
    }
  }
}

/// Under torchrun or srun, rank 0 prepares the run as `trainyard train` would, and holds its lock in `prepared`.
/// Returns the run folder, or nothing if --resume-if-present finds the run already complete.
std::optional<fs::path> agree_on_run(const Arguments& arguments, const Group& control,
                                     std::optional<PreparedRun>& prepared) {
  if (control.all_gather_object(inherits_lock(arguments.subject)).front().get<bool>()) return arguments.subject;
  if (arguments.command != "train" && arguments.command != "resume") {
    throw InputError("This command is internal. Use `trainyard verify` or `trainyard eval`.");
  }

  const RunRequest request = request_from(arguments);
  require_same_request(request, control);
  Json outcome = Json::object();
  try {
    if (control.rank() == 0) {
      prepared.emplace(prepare_run(request, {.ranks = control.size()}, {}));
      outcome["run"] = prepared->recipe.output.string();
    }
  } catch (const AlreadyComplete& complete) {
    print_info(complete.what());
  } catch (const InputError& error) {
    outcome["error"] = to_json(error_info(error));
  }
  outcome = control.all_gather_object(outcome).front();
  if (outcome.contains("error")) throw InputError(error_from(outcome["error"]));
  if (outcome.contains("run")) return outcome["run"].get<std::string>();
  return std::nullopt;
}

Job open_job(const fs::path& run) {
  if (!is_run_folder(run)) {
    throw FileError(run, "This machine cannot see rank 0's run. All machines must mount the folder at the same path.");
  }
  const Recipe recipe = read_run_recipe(run);
  return prepare_job(recipe, ModelSource::open_run_copy(recipe.model, run / run_files::kModel), {}, Hardware::detect(),
                     open_kept_teacher(recipe, run / run_files::kTeacher, {}));
}

template <typename... Kinds>
bool is_one_of(const std::exception& error) {
  return ((dynamic_cast<const Kinds*>(&error) != nullptr) || ...);
}

/// CUDA's libraries touch over 100 MB as they unload, even if unused, which would raise the process's peak memory after
/// it has been reported.
void skip_unloading_libraries() {
  const auto exit_now = [](int status, void* /*unused*/) {
    std::cout.flush();
    std::_Exit(status);
  };
  ::on_exit(exit_now, nullptr);
}

Remedy remedy_for(const std::exception& error) {
  if (is_out_of_memory(error)) return Remedy::kLessMemory;
  return is_one_of<FinalError, InputError>(error) ? Remedy::kNone : Remedy::kRestart;
}

}  // namespace

void run_rank(const Arguments& arguments) {
  start_heartbeat();
  const std::atomic<bool>& interrupted = catch_stop_signals();
  const RankEnv env = RankEnv::init();
  prepare_host(env.threads);

  // These outlive the handler below, so that a failure never waits in a process group's destructor.
  std::optional<Rendezvous> rendezvous;
  std::optional<PreparedRun> prepared;
  std::optional<fs::path> run;
  Mesh mesh;
  try {
    rendezvous.emplace(env);
    run = agree_on_run(arguments, rendezvous->control(), prepared);
    if (run && arguments.command == "evaluate") {
      run_eval_rank(*run, *rendezvous, mesh);
    } else if (run) {
      Job job = open_job(*run);
      agree_on_plan(job.plan, rendezvous->control());
      if (job.recipe.train.deterministic) use_deterministic_kernels();
      mesh = connect_ranks(*rendezvous, job.recipe.parallel, job.plan);
      if (arguments.command == "verify-record") {
        record_steps(job, mesh, arguments.steps);
      } else if (arguments.command == "verify-compare") {
        compare_steps(job, mesh);
      } else {
        train(job, mesh, interrupted);
      }
    }
  } catch (const std::exception& error) {
    if (run) report_rank_failure(*run, {env.rank, rank_error_info(error, env), remedy_for(error)});
    exit_with(error);
  }
  // No rank may close its connections while another still reads from them.
  rendezvous->control().barrier();
  mesh.shut_down();
  if (mesh.device.is_cpu()) skip_unloading_libraries();
}

}  // namespace trainyard::engine
