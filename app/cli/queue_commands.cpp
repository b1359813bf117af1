#include <fmt/format.h>

#include <iostream>

#include "base/messages.h"
#include "commands.h"
#include "launch/prepare/request.h"
#include "queue/queue.h"
#include "queue/queue_runner.h"
#include "run/run_reader.h"
#include "terminal/progress_line.h"

namespace trainyard::cli {
namespace {

std::string describe_resources(const Resources& resources) {
  if (!resources.gpus.empty()) return fmt::format("GPUs {}", fmt::join(resources.gpus, ","));
  const std::int64_t count = resources.any_gpus > 0 ? resources.any_gpus : resources.cores;
  return fmt::format("{} {}{}", count, resources.any_gpus > 0 ? "GPU" : "core", count == 1 ? "" : "s");
}

}  // namespace

void queue_add(const Arguments& arguments) {
  RunRequest request{.resume = make_resume_request(arguments)};
  if (!std::filesystem::is_directory(arguments.subject)) {
    if (arguments.from != "latest" || !arguments.into.empty()) {
      throw InputError("--from and --into apply to a run, not to a recipe.");
    }
    request.recipe = arguments.subject;
  }
  // Fail on an unreadable queue before the run folder is created.
  edit_queue();
  ProgressLine line;
  PreparedRun run = prepare_run(request, {.waits_for_gpus = true}, line.sink());
  for (const std::string& notice : run.notices) line.notice(notice);
  line.clear();
  const std::string folder = run.recipe.output;
  add_to_queue(std::move(run));
  ensure_queue_runner();
  std::cout << folder << "\n";
}

void queue_list(const Arguments& arguments) {
  ensure_queue_runner();
  const Queue queue = edit_queue();
  Json array = Json::array();
  for (const QueueEntry& entry : queue) {
    const RunStatus status = is_run_folder(entry.run)
                                 ? read_status(entry.run)
                                 : RunStatus{.state = RunState::kQueued, .error = "The run folder is missing."};
    Json json = {{"place", array.size() + 1}, {"name", entry.run.filename().string()}, {"path", entry.run.string()}};
    json.update(to_json(status));
    array.push_back(json);
    if (arguments.json) continue;
    std::cout << fmt::format("{:>3}  {:<12}{:<12}{:>14}  {}\n", array.size(), to_string(status.state),
                             describe_resources(entry.resources), fmt::format("{}/{}", status.step, status.steps),
                             entry.run.string() + (is_run_folder(entry.run) ? "" : " (missing)"));
  }
  if (arguments.json) {
    std::cout << json_line(array) << "\n";
  } else if (queue.empty()) {
    print_info("The queue is empty. `trainyard queue add RECIPE` adds a run.");
  }
}

void queue_move(const Arguments& arguments) {
  move_in_queue(arguments.subject, arguments.place);
  ensure_queue_runner();
}

void queue_remove(const Arguments& arguments) {
  remove_from_queue(arguments.subject);
  ensure_queue_runner();
}

}  // namespace trainyard::cli
