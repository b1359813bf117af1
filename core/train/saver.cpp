#include "train/saver.h"

#include <ATen/Parallel.h>
#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

#include "base/messages.h"
#include "base/stopwatch.h"
#include "run/checkpoints/publish.h"
#include "run/checkpoints/retention.h"
#include "train/all_ranks.h"

namespace trainyard {
namespace {

/// Returns the best checkpoint up to this step, with only what ranks it.
std::optional<Checkpoint> best_saved(const fs::path& run, std::int64_t up_to_step, const Group& group) {
  const Json best = run_on_rank_zero(group, [&] {
    std::vector<Checkpoint> all = list_checkpoints(run);
    std::erase_if(all, [&](const Checkpoint& one) { return one.position.step > up_to_step; });
    const Checkpoint* found = best_checkpoint(all);
    if (found == nullptr) return Json();
    const NamedValue score = found->validation_score.value_or(NamedValue());
    return Json::array({*found->validation_loss, score.name, score.value});
  });
  if (best.is_null()) return std::nullopt;
  return Checkpoint{.validation_loss = best[0].get<double>(), .validation_score = NamedValue{best[1], best[2]}};
}

int count_ranks(bool condition, const Group& group) {
  return static_cast<int>(std::ranges::count(group.all_gather_object(condition), Json(true)));
}

/// Returns the checkpoint's path.
Json write_checkpoint_files(const fs::path& run, Checkpoint checkpoint, const Pieces& pieces,
                            const CheckpointSettings& settings, const Group& group) {
  const auto write_own_file = [&] {
    const auto [file, is_finite] = write_pieces(checkpoint_draft(run, checkpoint.position), group.rank(), pieces);
    return Json::array({file.name, file.bytes, file.checksum, is_finite});
  };
  for (const Json& file : run_on_all_ranks(group, write_own_file)) {
    checkpoint.files.push_back({file[0], file[1], file[2]});
    if (file[3] == true) continue;
    throw FinalError(ErrorKind::kDiverged,
                     fmt::format("The weights after step {} are not finite, so they were not saved. Lower "
                                 "optimizer.lr, and resume from an earlier checkpoint.",
                                 checkpoint.position.step));
  }
  return run_on_rank_zero(group, [&] { return publish_checkpoint(run, checkpoint, settings).path.string(); });
}

}  // namespace

Saver::Saver(const Job& job, Trainer& trainer, Reporter& reporter, const std::optional<Checkpoint>& start)
    : job_(job),
      mesh_(trainer.executor().mesh()),
      trainer_(trainer),
      reporter_(reporter),
      in_background_(count_ranks(job.snapshot_bytes == 0, mesh_.control) == 0),
      best_(best_saved(job.recipe.output, trainer.position().step, mesh_.control)),
      step_recipe_(job.recipe),
      begun_(start.has_value()) {
  if (!start) return;
  saved_step_ = start->position.step;
  metadata_ = {.early_stopping = start->early_stopping,
               .divergence_detector = start->divergence_detector,
               .tied_groups = start->tied_groups,
               .ends_epoch = start->ends_epoch,
               .ends_run = start->ends_run,
               .train_loss = start->train_loss,
               .validation_loss = start->validation_loss,
               .validation_score = start->validation_score};
}

bool Saver::is_on_disk() const {
  const auto is_here = [&](const Checkpoint& one) { return one.position.step == trainer_.position().step; };
  const bool is_missing = mesh_.rank() == 0 && std::ranges::none_of(list_checkpoints(job_.recipe.output), is_here);
  return count_ranks(is_missing, mesh_.control) == 0;
}

Saver::Failure Saver::on_rank_zero(const char* context, const std::function<void()>& work) const try {
  run_on_rank_zero(mesh_.control, [&] {
    work();
    return Json();
  });
  return std::nullopt;
} catch (const SharedError& error) {
  return error.with_context(context);
}

void Saver::record_step(const Checkpoint& metadata) {
  const std::vector<Checkpoint> rivals = {best_.value_or(Checkpoint()), metadata};
  const bool is_best = best_checkpoint(rivals) == &rivals.back();
  if (is_best) best_ = metadata;
  metadata_ = metadata;
  step_recipe_ = job_.recipe;
  begun_ = false;
  wanted_ = is_best || metadata.ends_epoch || metadata.ends_run ||
            is_due(trainer_.position().step, job_.recipe.checkpoint.every_steps);
}

Saver::Failure Saver::begin() {
  const auto start = Clock::now();
  if (Failure earlier = finish_writing()) return earlier;
  // Someone may have removed the checkpoint, or its disk, while the run was paused.
  if (begun_ && is_on_disk()) return std::nullopt;
  begun_ = true;
  if (!backend_of(mesh_.device).holds_values) return std::nullopt;

  Save& save =
      unwritten_.emplace(Save{.checkpoint = metadata_,
                              .pieces = list_pieces(trainer_.executor().chunks(), state_kinds(job_.recipe.optimizer))});
  Checkpoint& checkpoint = save.checkpoint;
  checkpoint.position = trainer_.position();
  checkpoint.loss_scale = trainer_.loss_scale();
  checkpoint.data_fingerprint = trainer_.inputs().data;
  checkpoint.model_fingerprint = trainer_.inputs().model;
  checkpoint.ranks = mesh_.control.size();
  checkpoint.threads = at::get_num_threads();
  if (mesh_.rank() == 0) checkpoint.recipe_yaml = run_recipe_text(step_recipe_);

  // No step follows the last save, so it needs no snapshot.
  const bool uses_snapshot = in_background_ && !metadata_.ends_run &&
                             count_ranks(!snapshot_.reserve(save.pieces, mesh_.device), mesh_.control) == 0;
  if (uses_snapshot) snapshot_.take(save.pieces, mesh_.device);
  start_writing();
  if (!uses_snapshot) writing_.wait();
  save.held_seconds = seconds_since(start);
  return uses_snapshot ? std::nullopt : finish();
}

void Saver::start_writing() {
  writing_ = std::async(std::launch::async, [&save = *unwritten_, run = job_.recipe.output,
                                             settings = job_.recipe.checkpoint, &group = mesh_.saving] {
    const auto start = Clock::now();
    try {
      const Json path = write_checkpoint_files(run, save.checkpoint, save.pieces, settings, group);
      return Json{{"path", path}, {"epoch", save.checkpoint.position.epoch}, {"seconds", seconds_since(start)}};
    } catch (const SharedError&) {
      // Free the space now, because nothing else can be written to a full disk.
      if (group.rank() == 0) remove_checkpoint_drafts(run);
      // No rank may begin the next draft while rank 0 is removing this one.
      group.barrier();
      throw;
    }
  });
}

Saver::Failure Saver::finish() {
  if (Failure failure = finish_writing(); failure || !manual_ || !begun_) return failure;
  const auto mark = [&] {
    if (saved_step_)
      mark_as_manual(find_checkpoint_unverified(job_.recipe.output, fmt::format("step:{}", *saved_step_)));
  };
  if (Failure failure = on_rank_zero("The checkpoint was not saved permanently", mark)) return failure;
  manual_ = false;
  return std::nullopt;
}

Saver::Failure Saver::rotate() {
  // A failed save is not retried here, because it may need the space that rotation frees.
  Failure failure = writing_.valid() ? finish_writing() : std::nullopt;
  const Failure removal = on_rank_zero("An old checkpoint was not removed", [&] {
    if (saved_step_) rotate_checkpoints(job_.recipe.output, *saved_step_, job_.recipe.checkpoint);
  });
  return removal ? removal : failure;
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
  } catch (const SharedError& error) {
    return error.with_context("The checkpoint was not saved");
  }
}

Saver::Failure Saver::poll() {
  if (!writing_.valid()) return std::nullopt;
  // A save ends with a collective, so once one rank is done, the others are about to be.
  const bool is_done = writing_.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  return count_ranks(is_done, mesh_.control) > 0 ? finish() : std::nullopt;
}

}  // namespace trainyard
