#pragma once

#include <QJsonArray>
#include <QPointer>
#include <QTimer>

#include "ui/models/checkpoint_rows.h"
#include "ui/models/invocation.h"

namespace trainyard {

/// Finds out in the background what manifests do not say: of every checkpoint its age and whether its sizes are right,
/// and of one its checksums and tensors. Those take as long as reading it, so they are processes that can be ended, and
/// their answers are kept.
class CheckpointInspector : public QObject {
  Q_OBJECT
 public:
  struct Tensors {
    std::optional<QJsonArray> list;  ///< As `trainyard tensors` prints it.
    QString problem;
  };

  CheckpointInspector();
  ~CheckpointInspector() override;

  void survey(const QString& run, const QList<Checkpoint>& checkpoints);
  /// Ends the reading of any other. With no step, it only does that.
  void inspect(std::optional<std::int64_t> step);
  /// Forgets what was found of the inspected one, and reads it anew.
  void inspectAgain();

  [[nodiscard]] FactsByStep facts() const;
  /// Why the folders that are not listed cannot be.
  [[nodiscard]] QStringList unreadable() const { return unreadable_; }
  /// Of the inspected one.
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
  Invocation* read(const QStringList& arguments, QString* progress);

  QString run_;
  QList<Checkpoint> checkpoints_;
  std::optional<std::int64_t> step_;
  FactsByStep sizes_;
  QHash<qint64, QString> checked_;  ///< The damage that checksums found; empty for none.
  QHash<qint64, Tensors> tensors_;
  QStringList unreadable_;
  bool surveying_ = false;
  bool surveyIsStale_ = false;
  QTimer settle_;
  QList<QPointer<Invocation>> reading_;
  QString checkProgress_;
  QString tensorProgress_;
};

}  // namespace trainyard
