#include "ui/widgets/telemetry_panel.h"

#include <QPainter>

#include "ui/models/format.h"
#include "ui/support/background.h"
#include "ui/widgets/parts.h"

namespace trainyard {
namespace {

constexpr int kAskMilliseconds = 2000;
constexpr int kEntryHeight = 40;
constexpr int kMemoryWidth = 92;
constexpr double kNearlyFull = 0.93;

QString withUnit(std::optional<double> figure, const char* unit) {
  return figure ? QString::number(*figure, 'f', 0) + unit : QString();
}

QString gigabytes(std::int64_t bytes) {
  return QString::number(static_cast<double>(bytes) / 1e9, 'f', bytes < 1e11 ? 1 : 0);
}

}  // namespace

VitalsPanel::VitalsPanel() {
  setObjectName("vitals");
  setAccessibleName(tr("The machine"));
  setFixedHeight(kEntryHeight);
  timer_.setInterval(kAskMilliseconds);
  connect(&timer_, &QTimer::timeout, this, &VitalsPanel::ask);
}

void VitalsPanel::showEvent(QShowEvent*) {
  timer_.start();
  ask();
}

void VitalsPanel::hideEvent(QHideEvent*) { timer_.stop(); }

void VitalsPanel::ask() {
  if (std::exchange(asking_, true)) return;
  const auto read = [this, telemetry = telemetry_]() -> Continuation {
    return [this, gpus = Telemetry::gpus(), host = telemetry->host()] {
      asking_ = false;
      showVitals(gpus, host);
    };
  };
  inBackground(this, read, [this](const QString&) { asking_ = false; });
}

void VitalsPanel::showVitals(const std::vector<Vitals>& gpus, const Vitals& host) {
  QList<Entry> entries;
  QStringList names;
  QStringList spoken;
  const auto add = [&](const QString& name, const Vitals& one) {
    const Entry entry{
        name,
        dotted({withUnit(one.busy ? std::optional(*one.busy * 100) : std::nullopt, "%"), withUnit(one.celsius, " °C"),
                withUnit(one.watts, " W")}),
        tr("%1 / %2 GB").arg(gigabytes(one.used_bytes), gigabytes(one.total_bytes)),
        static_cast<double>(one.used_bytes) / static_cast<double>(std::max<std::int64_t>(one.total_bytes, 1))};
    entries.append(entry);
    names.append(dotted({name, QString::fromStdString(one.name)}));
    spoken.append(dotted({name, entry.load, entry.memory}));
  };
  for (const Vitals& gpu : gpus) add(tr("GPU %1").arg(entries.size()), gpu);
  add(tr("CPU"), host);
  if (std::exchange(entries_, entries) == entries) return;
  setToolTip(plainTip(names.join('\n')));
  setAccessibleDescription(spoken.join('\n'));
  setFixedHeight(static_cast<int>(entries.size()) * kEntryHeight);
  update();
}

void VitalsPanel::paintEvent(QPaintEvent*) {
  QPainter painter(this);
  QRect line(10, 2, width() - 20, 17);
  for (const Entry& entry : std::as_const(entries_)) {
    painter.setPen(color(Ink::kText));
    painter.setFont(textFont(12, QFont::Medium));
    painter.drawText(line, Qt::AlignVCenter, entry.name);
    painter.setPen(color(Ink::kMuted));
    painter.setFont(textFont(11));
    painter.drawText(line, Qt::AlignVCenter | Qt::AlignRight, entry.load);
    painter.drawText(line.translated(0, 16), Qt::AlignVCenter | Qt::AlignRight, entry.memory);
    paintShare(painter, QRectF(line.left(), line.top() + 23, line.width() - kMemoryWidth, 4), entry.share,
               entry.share > kNearlyFull ? Ink::kWarning : Ink::kAccent);
    line.translate(0, kEntryHeight);
  }
}

}  // namespace trainyard
