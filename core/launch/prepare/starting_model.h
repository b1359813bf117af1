#pragma once

#include <filesystem>
#include <optional>

#include "job/job.h"
#include "run/checkpoints/checkpoints.h"

// The model that a new run starts from, and the copies that make the run independent of it. If model.source is another
// run, the parent, its checkpoint is exported to RUN/start: as an adapter if both runs have LoRA, and otherwise whole.

namespace trainyard {

class StartingModel {
 public:
  /// Opens the model without its weights, and writes nothing. With a parent, it resolves model.from, fills in the
  /// settings that the recipe inherits, and locks the checkpoint. Throws InputError.
  StartingModel(Recipe& recipe, const ProgressSink& progress);

  [[nodiscard]] const ModelSource& source() const { return source_; }
  [[nodiscard]] bool has_parent() const { return parent_.has_value(); }

  /// Exports the parent's checkpoint into `run`, and points `model`, which came from source(), at the export.
  void export_parent(ModelSource& model, const std::filesystem::path& run, const ProgressSink& progress) const;

 private:
  struct Parent {
    Recipe recipe;
    ModelSource model;
    Checkpoint checkpoint;
  };

  static Parent open_parent(const ModelSettings& child);

  std::optional<Parent> parent_;
  ModelSource source_;
};

/// Whether a run's resolved recipe started from another run.
inline bool started_from_run(const Recipe& resolved) { return resolved.model.from != "auto"; }

/// Gives the job's run its copies of the model's configs and of model.lora.adapter, which may then change or go. Call
/// it after fetch_weights().
void keep_starting_model(Job& job);

}  // namespace trainyard
