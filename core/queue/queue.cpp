#include "queue/queue.h"

#include <fmt/format.h>
#include <sys/file.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <system_error>

#include "base/system.h"
#include "base/user_folders.h"
#include "base/versioned.h"
#include "run/control.h"
#include "run/journal.h"
#include "run/known_runs.h"
#include "run/run_reader.h"

namespace trainyard {
namespace {

constexpr int kQueueFormat = 1;

fs::path queue_file() { return state_folder() / "queue.json"; }

Queue read_queue() {
  if (!fs::exists(queue_file())) return {};
  return read_versioned(queue_file(), kQueueFormat, [](const Json& json) {
    Queue queue;
    for (const Json& one : json.at("runs")) {
      queue.push_back({one.at("path").get<std::string>(),
                       {one.at("cards"), one.at("any_cards"), one.at("cores"), one.at("host_bytes")},
                       one.at("starts_left")});
    }
    return queue;
  });
}

void write_queue(const Queue& queue) {
  Json runs = Json::array();
  for (const auto& [run, resources, starts_left] : queue) {
    runs.push_back({{"path", run.string()},
                    {"cards", resources.gpus},
                    {"any_cards", resources.any_gpus},
                    {"cores", resources.cores},
                    {"host_bytes", resources.host_bytes},
                    {"starts_left", starts_left}});
  }
  replace_file(queue_file(), json_document({{"format", kQueueFormat}, {"runs", runs}}));
}

bool has_ended(const QueueEntry& entry) {
  // If the parent folder is missing too, the run's disk may just not be mounted yet.
  std::error_code unreadable;
  if (!is_run_folder(entry.run)) return fs::exists(entry.run.parent_path(), unreadable);
  const RunStatus status = read_status(entry.run);
  return !is_live(status.state) && !is_waiting(entry, status);
}

Queue::iterator find_run(Queue& queue, const fs::path& run) {
  std::error_code missing;
  const auto found = std::ranges::find_if(queue, [&](const QueueEntry& entry) {
    return entry.run == run_path(run) || fs::equivalent(entry.run, run, missing);
  });
  if (found == queue.end())
    throw FileError(run, "This run is not in the queue. `trainyard queue list` shows the queue.");
  return found;
}

std::optional<std::int64_t> requested_threads() {
  const std::string variable = environment("OMP_NUM_THREADS").value_or("");
  const std::string_view text = variable;
  std::int64_t threads = 0;
  std::from_chars(text.begin(), text.end(), threads);
  return threads > 0 ? std::optional(threads) : std::nullopt;
}

}  // namespace

bool is_waiting(const QueueEntry& entry, const RunStatus& status) {
  const bool was_interrupted = status.state == RunState::kInterrupted || status.stopped_by_signal;
  return status.state == RunState::kQueued || (was_interrupted && entry.starts_left > 0);
}

Queue edit_queue(const std::function<void(Queue&)>& edit) {
  fs::create_directories(state_folder());
  const File lock = File::append(state_folder() / "queue.lock");
  if (::flock(lock.descriptor(), LOCK_EX) != 0) {
    throw std::system_error(errno, std::generic_category(), "Cannot lock " + lock.path().string());
  }
  const Queue stored = read_queue();
  Queue queue = stored;
  std::erase_if(queue, has_ended);
  if (edit) edit(queue);
  if (queue != stored) write_queue(queue);
  return queue;
}

void add_to_queue(PreparedRun run) {
  const fs::path& folder = run.recipe.output;
  QueueEntry entry{folder, resources_of(run.recipe, requested_threads()), 1 + run.recipe.train.max_restarts};
  entry.resources.host_bytes = run.plan.host_bytes;
  run.status.state = RunState::kQueued;
  run.status.activity.clear();
  edit_queue([&](Queue& queue) {
    record_event(folder, "queued", run.status.step);
    write_status(folder, run.status);
    std::erase_if(queue, [&](const QueueEntry& other) { return other.run == folder; });
    queue.push_back(entry);
  });
}

void move_in_queue(const fs::path& run, std::int64_t place) {
  edit_queue([&](Queue& queue) {
    const auto found = find_run(queue, run);
    const QueueEntry entry = std::move(*found);
    queue.erase(found);
    queue.insert(queue.begin() + std::clamp<std::int64_t>(place - 1, 0, std::ssize(queue)), entry);
  });
}

void remove_from_queue(const fs::path& run) {
  edit_queue([&](Queue& queue) {
    queue.erase(find_run(queue, run));
    if (is_run_folder(run) && read_status(run).state == RunState::kQueued) end_inactive_run(run, RunState::kStopped);
  });
}

Resources resources_of(const Recipe& recipe, std::optional<std::int64_t> threads) {
  const ParallelSettings& parallel = recipe.parallel;
  const std::int64_t ranks = parallel.ranks.value_or(1);
  if (parallel.device == DeviceType::kCpu) return {.cores = threads ? *threads * ranks : usable_cores()};
  if (parallel.devices.empty()) return {.any_gpus = ranks};
  return {.gpus = {parallel.devices.begin(), parallel.devices.begin() + std::min(ranks, std::ssize(parallel.devices))}};
}

}  // namespace trainyard
