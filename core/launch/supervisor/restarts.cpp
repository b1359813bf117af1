#include "launch/supervisor/restarts.h"

#include <fmt/format.h>

#include <algorithm>

#include "run/checkpoints/checkpoints.h"
#include "run/journal.h"
#include "run/run_folder.h"

namespace trainyard {

bool Restarts::attempt(FailureCause& cause) {
  RunStatus status = written_status(run_);
  if (!cause || cause.remedy == Remedy::kNone || limit_ == 0 || !is_run_folder(run_) || !is_live(status.state)) {
    return false;
  }
  std::string detail;
  if (cause.remedy == Remedy::kLessMemory) {
    // These restarts do not count toward the limit, since the micro-batch can only be halved a few times.
    const std::optional<std::string> reduction = lower_memory(status.step);
    if (!reduction) {
      cause.error.message +=
          " To use less memory, resume with train.micro_batch_size=auto, train.recompute=true, a higher parallel.zero "
          "or parallel.placement=cpu.";
      return false;
    }
    detail = *reduction;
  } else if (restart_count_ < limit_) {
    detail = fmt::format("This is restart {} of {}.", ++restart_count_, limit_);
  } else {
    cause.error.message += fmt::format(" The run has used all {} restarts that train.max_restarts allows.", limit_);
    return false;
  }

  record_event(
      run_, "restarted", status.step,
      {{"message", fmt::format("{} The run continues from its last checkpoint. {}", cause.error.message, detail)}});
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
  Json settings = Json::object();
  std::vector<std::string> sentences;
  // It is not known whether sampling or training ran out of memory, so both take less.
  if (auto& sequences = recipe.objective.decode_batch_size; recipe.task == Task::kGrpo && sequences > 1) {
    settings["objective.decode_batch_size"] = *sequences /= 2;
    sentences.push_back(
        fmt::format("Each rank now samples up to {} completions at once, which changes only rounding.", *sequences));
  }
  const bool may_recompute = recipe.parallel.device != DeviceType::kCpu && !train.recompute;
  if (!train.micro_batch_size && plan_.micro_batch_tokens > plan_.longest_sample) {
    const std::int64_t tokens = std::max(plan_.longest_sample, plan_.micro_batch_tokens / 2);
    train.micro_batch_tokens = plan_.micro_batch_tokens = tokens;
    settings["train.micro_batch_tokens"] = tokens;
    // Otherwise the planner would spend the freed memory on recomputing fewer layers.
    if (may_recompute && train.recompute_layers < plan_.recomputed_layers) {
      settings["train.recompute_layers"] = train.recompute_layers = plan_.recomputed_layers;
    }
    sentences.push_back(
        fmt::format("Its micro-batches now hold up to {} tokens, which changes only rounding.", tokens));
  } else if (may_recompute) {
    train.recompute = true;
    settings["train.recompute"] = true;
    train.recompute_layers = 0;
    sentences.emplace_back("It now recomputes every layer, which changes no result.");
  }
  if (settings.empty()) return std::nullopt;
  write_run_recipe(recipe);
  record_event(run_, "changed", step, {{"settings", settings}});
  return fmt::format("{}", fmt::join(sentences, " "));
}

}  // namespace trainyard
