#pragma once

#include <QFrame>

class QLabel;

namespace trainyard {

/// The bar at the bottom of the window that shows the last command run, with a button to copy it.
class CommandBar : public QFrame {
  Q_OBJECT
 public:
  CommandBar();

 private:
  QLabel* line_;
  QAction* copy_;
};

}  // namespace trainyard
