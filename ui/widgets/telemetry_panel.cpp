#include "ui/widgets/telemetry_panel.h"

#include <QPainter>

#include "ui/support/background.h"
#include "ui/support/format.h"
#include "ui/widgets/parts.h"

namespace trainyard {
namespace {

constexpr int kPollMilliseconds = 2000;
constexpr int kEntryHeight = 40;
constexpr int kMemoryWidth = 92;
constexpr double kNearlyFull = 0.93;

QString withUnit(std::optional<double> value, const char* unit) {
  return value ? QString::number(*value, 'f', 0) + unit : QString();
}

QString gigabytes(std::int64_t bytes) {
  return QString::number(static_cast<double>(bytes) / 1e9, 'f', bytes < 1e11 ? 1 : 0);
}

}  // namespace

TelemetryPanel::TelemetryPanel() {
  setObjectName("telemetry");
  setAccessibleName(tr("GPU and CPU usage"));
  setFixedHeight(kEntryHeight);
  timer_.setInterval(kPollMilliseconds);
  connect(&timer_, &QTimer::timeout, this, &TelemetryPanel::poll);
}

void TelemetryPanel::showEvent(QShowEvent*) {
  timer_.start();
  poll();
}

void TelemetryPanel::hideEvent(QHideEvent*) { timer_.stop(); }

void TelemetryPanel::poll() {
  if (std::exchange(polling_, true)) return;
  const auto read = [this, telemetry = telemetry_]() -> Continuation {
    return [this, gpus = Telemetry::gpus(), host = telemetry->host()] {
      polling_ = false;
      showReadings(gpus, host);
    };
  };
  inBackground(this, read, [this](const UiError&) { polling_ = false; });
}

void TelemetryPanel::showReadings(const std::vector<TelemetryReading>& gpus, const TelemetryReading& host) {
  QList<Entry> entries;
  QStringList names;
  QStringList spoken;
  const auto add = [&](const QString& name, const TelemetryReading& one) {
    const Entry entry{
        name,
        joinWithDots({withUnit(one.busy ? std::optional(*one.busy * 100) : std::nullopt, "%"),
                      withUnit(one.celsius, " °C"), withUnit(one.watts, " W")}),
        tr("%1 / %2 GB").arg(gigabytes(one.used_bytes), gigabytes(one.total_bytes)),
        static_cast<double>(one.used_bytes) / static_cast<double>(std::max<std::int64_t>(one.total_bytes, 1))};
    entries.append(entry);
    names.append(joinWithDots({name, QString::fromStdString(one.name)}));
    spoken.append(joinWithDots({name, entry.load, entry.memory}));
  };
  for (const TelemetryReading& gpu : gpus) add(tr("GPU %1").arg(entries.size()), gpu);
  add(tr("CPU"), host);
  if (std::exchange(entries_, entries) == entries) return;
  setToolTip(plainToolTip(names.join('\n')));
  setAccessibleDescription(spoken.join('\n'));
  setFixedHeight(static_cast<int>(entries.size()) * kEntryHeight);
  update();
}

void TelemetryPanel::paintEvent(QPaintEvent*) {
  QPainter painter(this);
  QRect line(10, 2, width() - 20, 17);
  for (const Entry& entry : std::as_const(entries_)) {
    painter.setPen(color(ColorRole::kText));
    painter.setFont(textFont(12, QFont::Medium));
    painter.drawText(line, Qt::AlignVCenter, entry.name);
    painter.setPen(color(ColorRole::kMuted));
    painter.setFont(textFont(11));
    painter.drawText(line, Qt::AlignVCenter | Qt::AlignRight, entry.load);
    painter.drawText(line.translated(0, 16), Qt::AlignVCenter | Qt::AlignRight, entry.memory);
    paintProgressBar(painter, QRectF(line.left(), line.top() + 23, line.width() - kMemoryWidth, 4), entry.fraction,
                     entry.fraction > kNearlyFull ? ColorRole::kWarning : ColorRole::kAccent);
    line.translate(0, kEntryHeight);
  }
}

}  // namespace trainyard
