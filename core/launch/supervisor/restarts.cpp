#include "launch/supervisor/restarts.h"

#include <fmt/format.h>

#include <algorithm>

#include "run/checkpoints/checkpoints.h"
#include "run/journal.h"
#include "run/run_folder.h"

namespace trainyard {

bool Restarts::attempt(Cause& cause) {
  RunStatus status = written_status(run_);
  if (!cause || cause.remedy == Remedy::kNone || limit_ == 0 || !holds_run(run_) || !is_live(status.state)) {
    return false;
  }
  std::string how;
  if (cause.remedy == Remedy::kLessMemory) {
    // These do not count, since halving soon ends by itself.
    const std::optional<std::string> shrunk = lower_memory(status.step);
    if (!shrunk) {
      cause.message +=
          " To need less, resume with train.micro_batch_size=auto, train.recompute=true, a higher parallel.zero or "
          "parallel.placement=cpu.";
      return false;
    }
    how = *shrunk;
  } else if (made_ < limit_) {
    how = fmt::format("This is restart {} of {}.", ++made_, limit_);
  } else {
    cause.message += fmt::format(" The run has had all {} restarts of train.max_restarts.", limit_);
    return false;
  }

  record_event(run_, "restarted", status.step,
               {{"message", fmt::format("{} The run goes on from its last checkpoint. {}", cause.message, how)}});
  clear_rank_failures(run_);
  // A paused run comes back paused.
  if (status.state != RunState::kPaused) status.state = RunState::kStarting;
  status.activity = "Restarting";
  status.pids.clear();
  status.hosts.clear();
  write_status(run_, status);
  return true;
}

std::optional<std::string> Restarts::lower_memory(std::int64_t step) {
  Recipe recipe = read_run_recipe(run_);
  TrainSettings& train = recipe.train;
  const auto change = [&](const Json& settings) {
    write_run_recipe(recipe);
    record_event(run_, "changed", step, {{"settings", settings}});
  };
  const bool may_recompute = recipe.parallel.device != DeviceType::kCpu && !train.recompute;
  if (!train.micro_batch_size && needs_.micro_batch_tokens > needs_.longest_sample) {
    const std::int64_t tokens = std::max(needs_.longest_sample, needs_.micro_batch_tokens / 2);
    train.micro_batch_tokens = needs_.micro_batch_tokens = tokens;
    Json settings = {{"train.micro_batch_tokens", tokens}};
    // Otherwise the planner would spend the memory again, on recomputing less.
    if (may_recompute && train.recompute_layers < needs_.recomputed_layers) {
      settings["train.recompute_layers"] = train.recompute_layers = needs_.recomputed_layers;
    }
    change(settings);
    return fmt::format("Its micro-batches now hold up to {} tokens, which changes only rounding.", tokens);
  }
  if (!may_recompute) return std::nullopt;
  train.recompute = true;
  train.recompute_layers = 0;
  change({{"train.recompute", true}});
  return "It now recomputes every layer, which changes no result.";
}

}  // namespace trainyard
