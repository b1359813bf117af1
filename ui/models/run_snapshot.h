#pragma once

#include <QList>
#include <QString>
#include <optional>

#include "recipe/recipe.h"
#include "run/checkpoints.h"
#include "run/records.h"
#include "run/run_reader.h"
#include "ui/charts/series.h"

namespace trainyard {

struct RunSummary {
  QString path;
  RunStatus status;
};

/// A run folder at one moment, as plain values.
struct RunSnapshot {
  QString path;
  std::optional<RunStatus> status;  ///< Empty until the folder has been read, and if it cannot be.
  QString problem;                  ///< Why it cannot be.
  Recipe recipe;
  Series loss;
  Series accuracy;
  Series rate;
  Series throughput;
  Series validationLoss;
  Series validationAccuracy;
  std::optional<double> wordErrorRate;  ///< Of a speech run's last validation.
  double tokens = 0;
  double seconds = 0;                    ///< Spent in training steps.
  std::optional<double> secondsPerStep;  ///< Of late.
  QList<Event> events;
  QList<Checkpoint> checkpoints;  ///< By rising step.
  QString log;

  [[nodiscard]] bool isLive() const { return status && is_live(status->state); }
  [[nodiscard]] std::optional<double> secondsLeft() const;
  /// What `throughput` counts.
  [[nodiscard]] QString throughputTitle() const;
};

/// Keeps a snapshot up to date. It reads the disk, so it does not belong on the GUI thread.
class RunFollower {
 public:
  explicit RunFollower(const QString& path);

  /// Whether the snapshot changed.
  bool refresh();
  [[nodiscard]] const RunSnapshot& snapshot() const { return snapshot_; }

 private:
  bool read();
  void takeMetrics(const RunReader::Change& change);
  bool readCheckpoints();

  RunReader reader_;
  RunSnapshot snapshot_;
  int refreshes_ = 0;
};

}  // namespace trainyard
