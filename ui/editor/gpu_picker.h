#pragma once

#include <QWidget>

#include "system/hardware.h"

class QGridLayout;
class QLabel;

namespace trainyard {

class RecipeDraft;

/// The machine's GPUs and its CPU as switches, which set a draft's device and GPUs.
class GpuPicker : public QWidget {
  Q_OBJECT
 public:
  explicit GpuPicker(RecipeDraft* draft);

  /// Looks at this machine, in the background.
  void detect();
  void showHardware(const Hardware& hardware, int cores);

 private:
  QAction* addSwitch(const QString& name, const QString& text);
  void pickGpus();
  void refresh();

  RecipeDraft* draft_;
  QGridLayout* grid_;
  QLabel* remark_;
  QList<QAction*> gpus_;
  std::vector<std::int64_t> defaultGpus_;  ///< What "all" stands for.
  QAction* cpu_ = nullptr;
};

}  // namespace trainyard
