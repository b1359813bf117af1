#include "train/saver.h"

#include <ATen/Parallel.h>

#include <algorithm>
#include <limits>
#include <stdexcept>

#include "checkpoint/pieces.h"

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

}  // namespace

Saver::Saver(const Job& job, Learner& learner, Reporter& reporter, bool resumed)
    : job_(job),
      mesh_(learner.executor().mesh()),
      learner_(learner),
      reporter_(reporter),
      best_loss_(mesh_.control.exchange(best_saved_loss(job.recipe.output, learner.position().step)).front()),
      saved_(resumed) {}

void Saver::note_step(const Checkpoint& facts) {
  const bool is_best = facts.validation_loss && *facts.validation_loss < best_loss_;
  if (is_best) best_loss_ = *facts.validation_loss;
  facts_ = facts;
  saved_ = false;
  wanted_ = is_best || facts.ends_epoch || facts.ends_run ||
            is_due(learner_.position().step, job_.recipe.checkpoint.every_steps);
}

std::optional<std::string> Saver::save() {
  try {
    if (!saved_) write();
    saved_ = true;
    return std::nullopt;
  } catch (const SaveError& error) {
    if (mesh_.rank() == 0) remove_checkpoint_drafts(job_.recipe.output);
    // No rank may begin the next draft while rank 0 is removing this one.
    mesh_.control.barrier();
    return std::string("The checkpoint was not saved: ") + error.what();
  }
}

void Saver::write() {
  const Recipe& recipe = job_.recipe;
  Checkpoint checkpoint = facts_;
  checkpoint.position = learner_.position();
  checkpoint.loss_scale = learner_.loss_scale();
  checkpoint.data_fingerprint = job_.train.fingerprint();
  checkpoint.model_fingerprint = learner_.frozen_weights();
  checkpoint.ranks = mesh_.control.size();
  checkpoint.threads = at::get_num_threads();

  const auto write_own_file = [&] {
    const CheckpointFile file = write_pieces(checkpoint_draft(recipe.output, checkpoint.position), learner_.executor(),
                                             state_kinds(recipe.optimizer));
    return Json::array({file.name, file.bytes, file.checksum});
  };
  for (const Json& file : together(write_own_file)) checkpoint.files.push_back({file[0], file[1], file[2]});
  const auto publish = [&] {
    return mesh_.rank() == 0 ? publish_checkpoint(recipe.output, checkpoint, recipe.checkpoint).path.string() : "";
  };
  reporter_.record("saved", {{"path", together(publish).front()}, {"epoch", checkpoint.position.epoch}});
}

std::vector<Json> Saver::together(const std::function<Json()>& part) const {
  Json outcome;
  try {
    outcome = {{"result", part()}};
  } catch (const std::exception& error) {
    outcome = {{"error", error.what()}};
  }
  std::vector<Json> results;
  for (const Json& theirs : mesh_.control.exchange(outcome)) {
    if (theirs.contains("error")) throw SaveError(theirs["error"].get<std::string>());
    results.push_back(theirs["result"]);
  }
  return results;
}

}  // namespace trainyard
