#pragma once

#include <QTimer>
#include <QWidget>
#include <memory>

#include "system/telemetry.h"

namespace trainyard {

/// Memory, use, heat and power of each GPU and of the CPU. It asks the machine only while it is in view.
class VitalsPanel : public QWidget {
  Q_OBJECT
 public:
  VitalsPanel();

  void showVitals(const std::vector<Vitals>& gpus, const Vitals& host);

 protected:
  void showEvent(QShowEvent*) override;
  void hideEvent(QHideEvent*) override;
  void paintEvent(QPaintEvent*) override;

 private:
  struct Entry {
    QString name;
    QString load;
    QString memory;
    double share = 0;

    bool operator==(const Entry&) const = default;
  };

  void ask();

  QTimer timer_;
  std::shared_ptr<Telemetry> telemetry_ = std::make_shared<Telemetry>();
  bool asking_ = false;
  QList<Entry> entries_;
};

}  // namespace trainyard
