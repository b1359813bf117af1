#include "train/saver.h"

#include <ATen/Parallel.h>
#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <stdexcept>

#include "base/failure_words.h"
#include "base/stopwatch.h"

namespace trainyard {
namespace {

/// Known to every rank, unlike a failure of the ranks' communication.
class SaveError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

double best_saved_loss(const fs::path& run, std::int64_t up_to_step) {
  double best = std::numeric_limits<double>::infinity();
  for (const Checkpoint& checkpoint : list_checkpoints(run)) {
    if (checkpoint.position.step <= up_to_step) best = std::min(best, checkpoint.validation_loss.value_or(best));
  }
  return best;
}

int ranks_where(bool holds, const Group& group) {
  return static_cast<int>(std::ranges::count(group.exchange(holds), Json(true)));
}

/// Runs `part` on every rank and returns their results. If it fails on any, all throw SaveError.
std::vector<Json> together(const Group& group, const std::function<Json()>& part) {
  Json outcome;
  try {
    outcome = {{"result", part()}};
  } catch (const std::exception& error) {
    outcome = {{"error", error.what()}};
  }
  std::vector<Json> results;
  for (const Json& theirs : group.exchange(outcome)) {
    if (theirs.contains("error")) throw SaveError(theirs["error"].get<std::string>());
    results.push_back(theirs["result"]);
  }
  return results;
}

/// Returns the checkpoint's path.
Json write_together(const fs::path& run, Checkpoint checkpoint, const Pieces& pieces,
                    const CheckpointSettings& settings, const Group& group) {
  const auto write_own_file = [&] {
    const auto [file, is_finite] = write_pieces(checkpoint_draft(run, checkpoint.position), group.rank(), pieces);
    return Json::array({file.name, file.bytes, file.checksum, is_finite});
  };
  for (const Json& file : together(group, write_own_file)) {
    checkpoint.files.push_back({file[0], file[1], file[2]});
    if (file[3] == true) continue;
    throw FinalError(
        fmt::format("The weights after step {} are {}, so they were not saved. Lower "
                    "optimizer.lr, and resume from an earlier checkpoint.",
                    checkpoint.position.step, failure_words::kNotFinite));
  }
  const auto publish = [&] {
    return group.rank() == 0 ? publish_checkpoint(run, checkpoint, settings).path.string() : "";
  };
  return together(group, publish).front();
}

}  // namespace

Saver::Saver(const Job& job, Learner& learner, Reporter& reporter, const std::optional<Checkpoint>& start)
    : job_(job),
      mesh_(learner.executor().mesh()),
      learner_(learner),
      reporter_(reporter),
      in_background_(ranks_where(job.snapshot_bytes == 0, mesh_.control) == 0),
      best_loss_(mesh_.control.exchange(best_saved_loss(job.recipe.output, learner.position().step)).front()),
      steps_recipe_(job.recipe),
      begun_(start.has_value()) {
  if (!start) return;
  saved_step_ = start->position.step;
  facts_ = {.early_stopping = start->early_stopping,
            .loss_watch = start->loss_watch,
            .ends_epoch = start->ends_epoch,
            .ends_run = start->ends_run,
            .train_loss = start->train_loss,
            .validation_loss = start->validation_loss};
}

bool Saver::is_on_disk() const {
  const auto is_here = [&](const Checkpoint& one) { return one.position.step == learner_.position().step; };
  const bool is_missing = mesh_.rank() == 0 && std::ranges::none_of(list_checkpoints(job_.recipe.output), is_here);
  return ranks_where(is_missing, mesh_.control) == 0;
}

std::optional<std::string> Saver::on_first_rank(const std::function<void()>& work) const try {
  together(mesh_.control, [&] {
    if (mesh_.rank() == 0) work();
    return Json();
  });
  return std::nullopt;
} catch (const SaveError& error) {
  return error.what();
}

void Saver::note_step(const Checkpoint& facts) {
  const bool is_best = facts.validation_loss && *facts.validation_loss < best_loss_;
  if (is_best) best_loss_ = *facts.validation_loss;
  facts_ = facts;
  steps_recipe_ = job_.recipe;
  begun_ = false;
  wanted_ = is_best || facts.ends_epoch || facts.ends_run ||
            is_due(learner_.position().step, job_.recipe.checkpoint.every_steps);
}

Saver::Failure Saver::begin() {
  const auto start = Clock::now();
  if (Failure earlier = finish_writing()) return earlier;
  // Someone may have removed it, or its disk, while the run was paused.
  if (begun_ && is_on_disk()) return std::nullopt;
  begun_ = true;
  if (!backend_of(mesh_.device).holds_values) return std::nullopt;

  Save& save = unwritten_.emplace(
      Save{.checkpoint = facts_, .pieces = list_pieces(learner_.executor(), state_kinds(job_.recipe.optimizer))});
  Checkpoint& checkpoint = save.checkpoint;
  checkpoint.position = learner_.position();
  checkpoint.loss_scale = learner_.loss_scale();
  checkpoint.data_fingerprint = learner_.inputs().data;
  checkpoint.model_fingerprint = learner_.inputs().model;
  checkpoint.ranks = mesh_.control.size();
  checkpoint.threads = at::get_num_threads();
  if (mesh_.rank() == 0) checkpoint.recipe_yaml = run_recipe_text(steps_recipe_);

  // No step waits for the last save, so it needs no copy.
  const bool copies = in_background_ && !facts_.ends_run &&
                      ranks_where(!snapshot_.reserve(save.pieces, mesh_.device), mesh_.control) == 0;
  if (copies) snapshot_.take(save.pieces, mesh_.device);
  start_writing();
  if (!copies) writing_.wait();
  save.held_seconds = seconds_since(start);
  return copies ? std::nullopt : finish();
}

void Saver::start_writing() {
  writing_ = std::async(std::launch::async, [&save = *unwritten_, run = job_.recipe.output,
                                             settings = job_.recipe.checkpoint, &group = mesh_.saving] {
    const auto start = Clock::now();
    try {
      const Json path = write_together(run, save.checkpoint, save.pieces, settings, group);
      return Json{{"path", path}, {"epoch", save.checkpoint.position.epoch}, {"seconds", seconds_since(start)}};
    } catch (const SaveError&) {
      // At once, since on a full disk nothing else can be written meanwhile.
      if (group.rank() == 0) remove_checkpoint_drafts(run);
      // No rank may begin the next draft while rank 0 is removing this one.
      group.barrier();
      throw;
    }
  });
}

Saver::Failure Saver::finish() {
  if (Failure failure = finish_writing(); failure || !by_hand_ || !begun_) return failure;
  const auto mark = [&] {
    if (saved_step_) mark_as_manual(name_checkpoint(job_.recipe.output, fmt::format("step:{}", *saved_step_)));
  };
  if (const auto error = on_first_rank(mark)) return fmt::format("The checkpoint was not saved for good: {}.", *error);
  by_hand_ = false;
  return std::nullopt;
}

Saver::Failure Saver::rotate() {
  // One that failed is not tried again here, since it may need the room.
  Failure failure = writing_.valid() ? finish_writing() : std::nullopt;
  const auto error = on_first_rank([&] {
    if (saved_step_) rotate_checkpoints(job_.recipe.output, *saved_step_, job_.recipe.checkpoint);
  });
  return error ? fmt::format("An old checkpoint was not removed: {}.", *error) : failure;
}

Saver::Failure Saver::finish_writing() {
  if (!unwritten_) return std::nullopt;
  if (!writing_.valid()) start_writing();
  try {
    Json details = writing_.get();
    details["held_seconds"] = unwritten_->held_seconds;
    saved_step_ = unwritten_->checkpoint.position.step;
    reporter_.record_at(*saved_step_, "saved", details);
    unwritten_.reset();
    return std::nullopt;
  } catch (const SaveError& error) {
    return fmt::format("The checkpoint was not saved: {}.", error.what());
  }
}

Saver::Failure Saver::collect() {
  if (!writing_.valid()) return std::nullopt;
  // A save ends with an exchange, so once one rank is through, the others are about to be.
  const bool is_through = writing_.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  return ranks_where(is_through, mesh_.control) > 0 ? finish() : std::nullopt;
}

}  // namespace trainyard
