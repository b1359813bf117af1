#pragma once

#include <QList>
#include <QString>
#include <optional>

#include "base/time_left.h"
#include "modalities/traits.h"
#include "recipe/recipe.h"
#include "run/checkpoints/checkpoints.h"
#include "run/records.h"
#include "run/run_reader.h"
#include "ui/models/history.h"

namespace trainyard {

/// Whether a run in this state can progress without being resumed.
inline bool isActive(RunState state) { return is_live(state) || state == RunState::kQueued; }

struct RunSummary {
  QString path;
  RunStatus status;
  QString parent;  ///< The run that this one was branched from.
};

/// A run folder at one moment, as plain values.
struct RunSnapshot {
  QString path;
  std::optional<RunStatus> status;  ///< Empty until the folder has been read, and if it holds no run.
  QString problem;                  ///< Errors from unreadable files. The other fields are still valid.
  Recipe recipe;
  History history;
  QList<Event> events;
  QList<Checkpoint> checkpoints;  ///< Sorted by step.
  QString saving;                 ///< The progress of the checkpoint being written, if any.
  QString log;

  [[nodiscard]] bool isLive() const { return status && is_live(status->state); }
  [[nodiscard]] bool isIn(RunState state) const { return status && status->state == state; }
  /// Estimated from the most recent steps.
  [[nodiscard]] std::optional<double> secondsLeft() const;
  [[nodiscard]] const ModalityTraits& traits() const { return traits_of(recipe.task); }
};

/// Keeps a snapshot up to date. Reads the disk, so do not use it on the GUI thread.
class RunFollower {
 public:
  explicit RunFollower(const QString& path);

  /// Returns whether the snapshot changed. The recipe and checkpoints are reread only after an event, or if
  /// `rereadAll`.
  bool refresh(bool rereadAll = false);
  [[nodiscard]] const RunSnapshot& snapshot() const { return snapshot_; }

 private:
  bool readStatus();
  bool readEvents();
  bool readMetrics();
  bool readRecipe();
  bool readCheckpoints();
  bool readSaving();

  JsonLinesTail eventsTail_;
  MetricsTail metricsTail_;
  std::vector<Event> events_;
  TimeLeft savingTime_;
  QString recipeProblem_;
  RunSnapshot snapshot_;
};

/// The run that this one was branched from, if any. Reads the disk.
QString readParent(const QString& run);

}  // namespace trainyard
