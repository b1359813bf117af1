#pragma once

#include <QTimer>
#include <QWidget>
#include <memory>

#include "system/telemetry.h"

namespace trainyard {

/// Memory, utilization, temperature and power of each GPU and of the CPU. Polls only while visible.
class TelemetryPanel : public QWidget {
  Q_OBJECT
 public:
  TelemetryPanel();

  void showReadings(const std::vector<TelemetryReading>& gpus, const TelemetryReading& host);

 protected:
  void showEvent(QShowEvent*) override;
  void hideEvent(QHideEvent*) override;
  void paintEvent(QPaintEvent*) override;

 private:
  struct Entry {
    QString name;
    QString load;
    QString memory;
    double fraction = 0;

    bool operator==(const Entry&) const = default;
  };

  void poll();

  QTimer timer_;
  std::shared_ptr<Telemetry> telemetry_ = std::make_shared<Telemetry>();
  bool polling_ = false;
  QList<Entry> entries_;
};

}  // namespace trainyard
