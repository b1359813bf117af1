#include "ui/editor/histogram.h"

#include <QMouseEvent>
#include <QPainter>

#include "ui/theme/theme.h"

namespace trainyard {
namespace {

constexpr int kLabelHeight = 19;

}  // namespace

Histogram::Histogram() {
  setObjectName("histogram");
  setAccessibleName(tr("Histogram of the samples"));
  setMouseTracking(true);
  setMinimumSize(120, 96);
}

void Histogram::showBars(const QList<Bar>& bars, qsizetype marked, const QString& first, const QString& last) {
  bars_ = bars;
  marked_ = marked;
  hovered_ = -1;
  first_ = first;
  last_ = last;
  setAccessibleDescription(describe(marked));
  update();
}

QString Histogram::describe(qsizetype bar) const {
  if (bar < 0 || bar >= bars_.size()) return {};
  const qint64 count = bars_[bar].count;
  return bars_[bar].name + ": " + (count == 1 ? tr("1 sample") : tr("%1 samples").arg(count));
}

void Histogram::paintEvent(QPaintEvent*) {
  if (bars_.isEmpty()) return;
  QPainter painter(this);
  const QRectF plot = QRectF(rect()).adjusted(0, kLabelHeight + 2, 0, -kLabelHeight);
  const auto maxCount = static_cast<double>(std::max<qint64>(1, std::ranges::max(bars_, {}, &Bar::count).count));
  const double step = plot.width() / static_cast<double>(bars_.size());
  const qsizetype active = hovered_ >= 0 ? hovered_ : marked_;
  for (qsizetype i = 0; i < bars_.size(); ++i) {
    if (bars_[i].count == 0) continue;
    // One outlier among a million still shows.
    const double height = std::max(2.0, plot.height() * static_cast<double>(bars_[i].count) / maxCount);
    painter.fillRect(QRectF(step * static_cast<double>(i), plot.bottom() - height, std::max(1.0, step - 1), height),
                     color(ColorRole::kAccent, i == active ? 1 : 0.4));
  }
  painter.fillRect(QRectF(0, plot.bottom(), width(), 1), color(ColorRole::kOutline));

  painter.setFont(textFont(12));
  painter.setPen(color(ColorRole::kMuted));
  const auto write = [&](Qt::Alignment where, const QString& text, int maxWidth) {
    painter.drawText(rect(), where.toInt(), painter.fontMetrics().elidedText(text, Qt::ElideMiddle, maxWidth));
  };
  write(Qt::AlignTop | Qt::AlignLeft, describe(active), width());
  write(Qt::AlignBottom | Qt::AlignLeft, first_, width() / 2);
  write(Qt::AlignBottom | Qt::AlignRight, last_, width() / 2);
}

void Histogram::mouseMoveEvent(QMouseEvent* event) {
  hovered_ = std::min(event->pos().x() * bars_.size() / width(), bars_.size() - 1);
  update();
}

void Histogram::leaveEvent(QEvent*) {
  hovered_ = -1;
  update();
}

}  // namespace trainyard
