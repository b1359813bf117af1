#pragma once

#include <QFrame>

class QLabel;

namespace trainyard {

class Tile;

/// What `trainyard check` found: steps, parameters, memory and notices.
class PlanCard : public QFrame {
  Q_OBJECT
 public:
  PlanCard();

  /// `report` is the output of `trainyard check --json`.
  void showPlan(const QString& report);
  void clear();

 private:
  Tile* steps_;
  Tile* parameters_;
  Tile* memory_;
  QLabel* parts_;
  QLabel* notices_;
  QWidget* plan_;
  QLabel* advice_;
};

}  // namespace trainyard
