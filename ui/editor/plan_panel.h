#pragma once

#include <QFrame>

class QLabel;
class QToolButton;

namespace trainyard {

class LivePlan;
class MemoryBar;
class Tile;

/// What `trainyard check` found: steps, parameters, memory against what there is, and notices.
class PlanPanel : public QFrame {
  Q_OBJECT
 public:
  /// It offers `fit` while the plan needs more memory than there is.
  PlanPanel(const LivePlan* plan, QAction* fit);

 private:
  void refresh();
  void showFigures(const QJsonObject& report);
  void showStepTime(const QJsonObject& report);
  void showDefaults(const QJsonObject& defaults);
  void showVerdict(const QJsonObject& report);

  const LivePlan* plan_;
  QAction* fit_;
  QLabel* verdict_;
  QToolButton* fitButton_;
  Tile* steps_;
  Tile* parameters_;
  Tile* memory_;
  MemoryBar* bar_;
  QLabel* stepTime_;
  QLabel* defaults_;
  QLabel* misfit_;
  QLabel* notices_;
  QWidget* figures_;
  QLabel* remark_;
};

}  // namespace trainyard
