#pragma once

#include <QWidget>

#include "plan/hardware.h"

class QGridLayout;
class QLabel;

namespace trainyard {

class RecipeDraft;

/// The machine's cards and its processor as switches, which set a draft's device and cards.
class CardPicker : public QWidget {
  Q_OBJECT
 public:
  explicit CardPicker(RecipeDraft* draft);

  /// Looks at this machine, in the background.
  void detect();
  void showHardware(const Hardware& hardware, int cores);

 private:
  QAction* addSwitch(const QString& name, const QString& text);
  void pickCards();
  void refresh();

  RecipeDraft* draft_;
  QGridLayout* grid_;
  QLabel* remark_;
  QList<QAction*> cards_;
  std::vector<std::int64_t> defaultCards_;  ///< What "all" stands for.
  QAction* processor_ = nullptr;
};

}  // namespace trainyard
