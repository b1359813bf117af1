#pragma once

#include <QMultiHash>
#include <QWidget>

#include "ui/models/invocation.h"
#include "ui/models/run_snapshot.h"

class QLabel;
class QProgressBar;

namespace trainyard {

/// The selected run's name, state and progress, and the commands that steer it.
class RunHeader : public QWidget {
  Q_OBJECT
 public:
  RunHeader();

  void showRun(const RunSnapshot& run);
  /// Why the run cannot be resumed or branched now; empty if it can.
  [[nodiscard]] QString resumeObstacle() const;

  /// Calls `trainyard VERB RUN ...` or `trainyard queue add RUN ...`, and holds that command back for that run until it
  /// has taken effect.
  void send(const QStringList& arguments);
  /// The commands that have no button.
  void offerMenu(QPoint onScreen);
  void addToMenu(const QList<QAction*>& actions) { menuActions_ += actions; }

 signals:
  void resumeRequested();
  void changeRequested();
  void sent();
  /// As when a resume tokenises its data again.
  void progressed(trainyard::Invocation* command, const QString& line, int percent);
  /// A command has ended, for better or worse.
  void settled();
  void refused(const QString& message, const QStringList& arguments);
  void resumed(const QString& run);

 private:
  QLayout* makeButtons();
  [[nodiscard]] bool isPending(const QString& verb) const { return pending_.contains(run_.path, verb); }
  [[nodiscard]] QString steeringObstacle(const QStringList& rivals) const;
  [[nodiscard]] QString progressText() const;
  void refresh();

  RunSnapshot run_;
  QMultiHash<QString, QString> pending_;  ///< Verbs by run.
  QAction* pause_;
  QAction* save_;
  QAction* stop_;
  QAction* resume_;
  QAction* change_;
  QAction* suspend_;
  QAction* more_;
  QList<QAction*> menuActions_;
  QLabel* name_;
  QLabel* state_;
  QLabel* progress_;
  QProgressBar* bar_;
};

}  // namespace trainyard
