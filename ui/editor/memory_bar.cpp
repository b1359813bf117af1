#include "ui/editor/memory_bar.h"

#include <QJsonObject>
#include <QPainter>
#include <QPainterPath>

#include "ui/support/format.h"
#include "ui/theme/theme.h"

namespace trainyard {
namespace {

constexpr int kBarTop = 3;
constexpr int kBarHeight = 14;
constexpr int kLegendTop = 25;
constexpr int kLineHeight = 18;
constexpr int kSwatchWidth = 13;

QColor partColor(qsizetype part) {
  const std::array colors = {color(ColorRole::kAccent),      color(ColorRole::kAccent, 0.45),
                             color(ColorRole::kValidation),  color(ColorRole::kSuccess),
                             color(ColorRole::kFaint),       color(ColorRole::kValidation, 0.45),
                             color(ColorRole::kFaint, 0.45), color(ColorRole::kSuccess, 0.45)};
  return colors.at(part);
}

}  // namespace

MemoryBar::MemoryBar() {
  setObjectName("planParts");
  setAccessibleName(tr("Memory breakdown"));
}

void MemoryBar::showParts(const QJsonObject& parts, qint64 capacity) {
  parts_.clear();
  capacity_ = capacity;
  QStringList texts;
  for (const auto& [key, name] : {std::pair("weights", tr("Weights")), std::pair("gradients", tr("Gradients")),
                                  std::pair("optimizer", tr("Optimizer")), std::pair("activations", tr("Activations")),
                                  std::pair("buffers", tr("Buffers")), std::pair("snapshot", tr("Checkpoint copy")),
                                  std::pair("overhead", tr("Overhead")), std::pair("teacher", tr("Teacher"))}) {
    const qint64 bytes = parts[key].toInteger();
    if (bytes == 0 && key == std::string_view("teacher")) continue;
    texts.append(name + " " + bytesText(bytes));
    parts_.append({texts.last(), bytes});
  }
  setAccessibleDescription(joinWithDots(texts));
  updateGeometry();
  update();
}

QList<QRect> MemoryBar::legendRects(int width) const {
  const QFontMetrics metrics(textFont(12));
  QList<QRect> rects;
  QPoint next(0, kLegendTop);
  for (const Part& part : parts_) {
    if (part.bytes == 0) {
      rects.append({next, QSize(0, kLineHeight)});
      continue;
    }
    const int needed = kSwatchWidth + metrics.horizontalAdvance(part.text) + 2;
    if (next.x() > 0 && next.x() + needed > width) next = {0, next.y() + kLineHeight};
    rects.append({next, QSize(needed, kLineHeight)});
    next.rx() += needed + 12;
  }
  return rects;
}

int MemoryBar::heightForWidth(int width) const {
  return parts_.isEmpty() ? kLegendTop : legendRects(width).last().bottom() + 1;
}

void MemoryBar::paintEvent(QPaintEvent*) {
  QPainter painter(this);
  painter.setRenderHint(QPainter::Antialiasing);
  painter.setOpacity(isEnabled() ? 1 : 0.4);
  qint64 total = 0;
  for (const Part& part : parts_) total += part.bytes;
  const double pixelsPerByte = width() / static_cast<double>(std::max<qint64>({total, capacity_, 1}));

  QPainterPath track;
  track.addRoundedRect(QRectF(0, kBarTop, width(), kBarHeight), 4, 4);
  painter.fillPath(track, color(ColorRole::kBorder));
  double left = 0;
  for (qsizetype i = 0; i < parts_.size(); ++i) {
    // A small model on a large GPU still shows.
    const double length =
        parts_[i].bytes == 0 ? 0 : std::max(2.0, static_cast<double>(parts_[i].bytes) * pixelsPerByte);
    QPainterPath segment;
    segment.addRect(left, 0, length, kLegendTop);
    painter.fillPath(track.intersected(segment), partColor(i));
    left += length;
  }
  if (total > capacity_) {
    const double limit = static_cast<double>(capacity_) * pixelsPerByte;
    painter.fillRect(QRectF(limit, 0, width() - limit, kLegendTop), color(ColorRole::kSurface, 0.55));
    painter.fillRect(QRectF(limit - 1, 0, 2, kBarHeight + 2 * kBarTop), color(ColorRole::kDanger));
  }

  painter.setFont(textFont(12));
  const QList<QRect> legend = legendRects(width());
  for (qsizetype i = 0; i < parts_.size(); ++i) {
    if (legend[i].isEmpty()) continue;
    painter.setPen(Qt::NoPen);
    painter.setBrush(partColor(i));
    painter.drawRoundedRect(QRectF(legend[i].left(), legend[i].top() + 5, 8, 8), 2, 2);
    painter.setPen(color(ColorRole::kMuted));
    painter.drawText(legend[i].adjusted(kSwatchWidth, 0, 0, 0), Qt::AlignVCenter, parts_[i].text);
  }
}

}  // namespace trainyard
