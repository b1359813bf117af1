#pragma once

#include <QList>
#include <QString>
#include <optional>

#include "base/time_left.h"
#include "recipe/recipe.h"
#include "run/checkpoints/checkpoints.h"
#include "run/records.h"
#include "run/run_reader.h"
#include "ui/models/history.h"

namespace trainyard {

/// Whether a run in this state changes without being resumed.
inline bool isGoing(RunState state) { return is_live(state) || state == RunState::kQueued; }

struct RunSummary {
  QString path;
  RunStatus status;
  QString parent;  ///< The run that it is a branch of.
};

/// A run folder at one moment, as plain values.
struct RunSnapshot {
  QString path;
  std::optional<RunStatus> status;  ///< Empty until the folder has been read, and if it holds no run.
  QString problem;                  ///< What of it cannot be read. The rest is here all the same.
  Recipe recipe;
  History history;
  QList<Event> events;
  QList<Checkpoint> checkpoints;  ///< By rising step.
  QString saving;                 ///< How far a save has come, while one is written.
  QString log;

  [[nodiscard]] bool isLive() const { return status && is_live(status->state); }
  [[nodiscard]] bool isIn(RunState state) const { return status && status->state == state; }
  /// At the pace of the last steps.
  [[nodiscard]] std::optional<double> secondsLeft() const;
  /// Whether its metrics count images where others count tokens.
  [[nodiscard]] bool countsImages() const { return recipe.task == Task::kImage; }
  [[nodiscard]] QString throughputTitle() const;
  [[nodiscard]] QString accuracyTitle() const;
};

/// Keeps a snapshot up to date. It reads the disk, so it does not belong on the GUI thread.
class RunFollower {
 public:
  explicit RunFollower(const QString& path);

  /// Whether the snapshot changed. The recipe and the checkpoints are read after an event, or if `thoroughly`.
  bool refresh(bool thoroughly = false);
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
