#pragma once

#include <QFrame>

class QLabel;

namespace trainyard {

/// The strip along the window's foot that shows the last command which the window ran, and copies it.
class CommandBar : public QFrame {
  Q_OBJECT
 public:
  CommandBar();

 private:
  QLabel* line_;
  QAction* copy_;
};

}  // namespace trainyard
