#pragma once

#include <QJsonArray>
#include <QPointer>
#include <QTimer>

#include "ui/models/checkpoint_rows.h"
#include "ui/process/cli_process.h"

namespace trainyard {

/// Reads, in the background, what manifests do not say: the age and file sizes of every checkpoint, and the checksums
/// and tensors of the selected one. The last two read the entire checkpoint, so they run as cancellable processes and
/// their results are cached.
class CheckpointInspector : public QObject {
  Q_OBJECT
 public:
  struct Tensors {
    std::optional<QJsonArray> list;  ///< As `trainyard tensors` prints it.
    QString problem;
  };

  CheckpointInspector();
  ~CheckpointInspector() override;

  void scan(const QString& run, const QList<Checkpoint>& checkpoints);
  /// Starts reading the checkpoint at `step`, and cancels any other read. With no step, it only cancels.
  void inspect(std::optional<std::int64_t> step);
  /// Drops the cached results of the inspected checkpoint and reads it again.
  void inspectAgain();

  [[nodiscard]] HealthByStep health() const;
  /// An error message for each checkpoint folder that cannot be read.
  [[nodiscard]] QStringList unreadable() const { return unreadable_; }
  /// The tensors of the inspected checkpoint.
  [[nodiscard]] Tensors tensors() const { return tensors_.value(step_.value_or(-1)); }
  /// Empty while nothing is being read.
  [[nodiscard]] QString progress() const;

 signals:
  void found();
  void progressed();

 private:
  void readSizes();
  void startReading();
  void stopReading();
  CliProcess* read(const QStringList& arguments, QString* progress);

  QString run_;
  QList<Checkpoint> checkpoints_;
  std::optional<std::int64_t> step_;
  HealthByStep sizes_;
  QHash<qint64, QString> checksumErrors_;  ///< What the checksum test found; empty if the checkpoint is intact.
  QHash<qint64, Tensors> tensors_;
  QStringList unreadable_;
  bool scanning_ = false;
  bool scanIsStale_ = false;
  QTimer debounce_;
  QList<QPointer<CliProcess>> reading_;
  QString checkProgress_;
  QString tensorProgress_;
};

}  // namespace trainyard
