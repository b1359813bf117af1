#include "ui/charts/chart.h"

#include <qcustomplot.h>

#include <cmath>

#include "ui/charts/ticks.h"
#include "ui/support/format.h"
#include "ui/theme/theme.h"
#include "ui/widgets/parts.h"

namespace trainyard {
namespace {

/// Buffered, so hovering does not redraw the curves.
constexpr auto kCursorLayer = "overlay";
constexpr int kHeightForXLabels = 80;
constexpr int kHeightForTwoTicks = 55;

QString hiddenValuesNote(const Chart& chart) {
  if (chart.chartStyle().metric == metric_names::kLoss && std::ranges::any_of(chart.runs(), &RunCurves::hasOtherLoss))
    return Chart::tr("other tasks hidden");
  return std::ranges::any_of(chart.drawings(), &ChartDrawing::hidesValues) ? Chart::tr("≤ 0 hidden") : "";
}

class CallbackLayer : public QCPLayerable {
 public:
  CallbackLayer(QCustomPlot* plot, const QString& layer, std::function<void(QPainter&)> paint)
      : QCPLayerable(plot, layer), paint_(std::move(paint)) {}

 protected:
  [[nodiscard]] QRect clipRect() const override {
    return mParentPlot->axisRect()->rect().adjusted(-4, -4, 4, kMarkLane);
  }
  void applyDefaultAntialiasingHint(QCPPainter*) const override {}
  void draw(QCPPainter* painter) override { paint_(*painter); }

 private:
  std::function<void(QPainter&)> paint_;
};

}  // namespace

Chart::Chart(ChartStyle style, QWidget* parent)
    : QFrame(parent),
      style_(std::move(style)),
      title_(new ElidedLabel("heading")),
      note_(new ElidedLabel("caption")),
      plot_(new QCustomPlot) {
  setRole(this, "panel");
  setTitle(style_.title);
  note_->setObjectName("chartNote");
  note_->setAlignment(Qt::AlignRight | Qt::AlignVCenter);
  auto* heading = row({title_, note_}, {8, 0, 6, 0}, 4);
  heading->setStretch(1, 1);
  auto* layout = column({heading, plot_}, {4, 8, 4, 3}, 0);
  layout->setStretch(1, 1);
  setLayout(layout);

  plot_->setObjectName("plot");
  plot_->setMinimumHeight(36);
  plot_->setFocusPolicy(Qt::NoFocus);
  plot_->installEventFilter(this);
  setUpAxes();
  new CallbackLayer(plot_, "main", [this](QPainter& painter) {
    paintDrawings(painter, drawings_, plot_->axisRect()->rect(), [this](QPointF point) { return toPixels(point); });
  });
  new CallbackLayer(plot_, kCursorLayer, [this](QPainter& painter) { paintCursor(painter); });
  singleClickTimer_.setSingleShot(true);
  connect(&singleClickTimer_, &QTimer::timeout, this, [this] { emit picked(clickedX_); });
  connect(plot_, &QCustomPlot::beforeReplot, this, &Chart::prepare);
  connect(&Theme::instance(), &Theme::changed, this, &Chart::applyTheme);
  applyTheme();
}

void Chart::setUpAxes() {
  // Fixed margins, from showXLabels(), line up the plots of neighbouring charts.
  plot_->axisRect()->setAutoMargins(QCP::msNone);
  showXLabels(true);
  plot_->axisRect()->setRangeDrag(Qt::Horizontal);
  plot_->axisRect()->setRangeZoom(Qt::Horizontal);
  plot_->setInteractions(QCP::iRangeDrag | QCP::iRangeZoom);
  // Cached labels are drawn at the wrong size on a scaled screen.
  plot_->setPlottingHint(QCP::phCacheLabels, false);
  plot_->xAxis->setTicker(xAxisTicker(view_.axis));
  plot_->yAxis->setTicker(valueTicker(style_.tickText, view_.logarithmic));
  plot_->xAxis->grid()->setVisible(false);
  plot_->yAxis->setBasePen(Qt::NoPen);
  plot_->yAxis->grid()->setZeroLinePen(Qt::NoPen);
  for (QCPAxis* axis : {plot_->xAxis, plot_->yAxis}) {
    axis->setNumberFormat("g");  // Otherwise 2e-4 is typeset as a power of ten.
    axis->setSubTicks(false);
    axis->setTickPen(Qt::NoPen);
    axis->setTickLabelFont(textFont(11));
    axis->setTickLabelPadding(axis == plot_->xAxis && !style_.isDiagnostic ? kMarkLane : 6);
  }
  connect(plot_->xAxis, qOverload<const QCPRange&>(&QCPAxis::rangeChanged), this, [this](const QCPRange& range) {
    view_.from = range.lower;
    view_.to = range.upper;
    emit moved(range.lower, range.upper);
  });
}

void Chart::showXLabels(bool shown) {
  const int labels = style_.isDiagnostic ? 22 : 16 + kMarkLane;
  plot_->xAxis->setTickLabels(shown);
  plot_->axisRect()->setMargins({48, shown ? 10 : 7, 14, shown ? labels : 7});
}

void Chart::applyTheme() {
  plot_->setBackground(color(ColorRole::kSurface));
  plot_->xAxis->setBasePen(QPen(color(ColorRole::kOutline), 0));
  plot_->yAxis->grid()->setPen(QPen(color(ColorRole::kBorder), 0));
  for (QCPAxis* axis : {plot_->xAxis, plot_->yAxis}) axis->setTickLabelColor(color(ColorRole::kMuted));
  replotSoon();
}

void Chart::setTitle(const QString& title) {
  style_.title = title;
  title_->setText(title);
  title_->setToolTip(plainToolTip(title));
  setAccessibleName(title);
}

void Chart::setRuns(const QList<RunCurves>& runs) {
  runs_ = runs;
  replotSoon();
}

void Chart::setView(ChartView view) {
  view.logarithmic &= style_.allowsLogScale;
  if (!style_.isSmoothed) view.smoothing = 0;
  const ChartView before = std::exchange(view_, view);
  if (before == view) return;
  if (before.axis != view.axis) plot_->xAxis->setTicker(xAxisTicker(view.axis));
  if (before.logarithmic != view.logarithmic) {
    plot_->yAxis->setScaleType(view.logarithmic ? QCPAxis::stLogarithmic : QCPAxis::stLinear);
    plot_->yAxis->setTicker(valueTicker(style_.tickText, view.logarithmic));
  }
  const QSignalBlocker quiet(plot_->xAxis);
  plot_->xAxis->setRange(view.from, view.to);
  replotSoon();
}

void Chart::replotSoon() {
  if (isVisible()) plot_->replot(QCustomPlot::rpQueuedReplot);
}

void Chart::prepare() {
  drawings_.clear();
  for (const RunCurves& run : std::as_const(runs_)) {
    const bool leads = view_.highlightedRun.isEmpty() ? drawings_.isEmpty() : view_.highlightedRun == run.path;
    const bool isFirstChart = style_.metric == runs_.constFirst().leadingMetrics.front();
    drawings_.append(ChartDrawing::of(run, style_.metric, view_, plot_->width(), leads && isFirstChart));
  }
  // A low chart leaves the x labels to the charts above it, which share its axis.
  showXLabels(!style_.isDiagnostic || plot_->height() >= kHeightForXLabels);
  plot_->xAxis->ticker()->setTickCount(std::clamp(plot_->width() / 85, 2, 8));
  plot_->yAxis->ticker()->setTickCount(
      std::clamp(plot_->height() / 42, plot_->height() < kHeightForTwoTicks ? 1 : 2, 5));
  fitValues();
  if (!cursor_) note_->setText(hiddenValuesNote(*this));
}

void Chart::fitValues() {
  double low = style_.startsAtZero && !view_.logarithmic ? 0 : qInf();
  double high = -qInf();
  for (const ChartDrawing& drawing : std::as_const(drawings_)) {
    for (const QPolygonF* curve : {&drawing.train.raw, &drawing.train.smooth, &drawing.validation}) {
      for (const QPointF& point : *curve) {
        low = std::min(low, point.y());
        high = std::max(high, point.y());
      }
    }
  }
  const bool any = low <= high;
  plot_->yAxis->setTickLabels(any);
  if (!any) {
    plot_->yAxis->setRange(1, 2);
  } else if (view_.logarithmic) {
    const double margin = std::pow(high > low ? high / low : 2, 0.09);
    plot_->yAxis->setRange(low / margin, high * margin);
  } else {
    const double margin = high > low ? 0.09 * (high - low) : high == 0 ? 1 : 0.2 * std::abs(high);
    plot_->yAxis->setRange(low >= 0 ? std::max(low - margin, 0.0) : low - margin, high + margin);
  }
}

std::optional<std::int64_t> Chart::stepNear(const History& history, double x) const {
  if (!history.isValidationOnly(style_.metric)) {
    constexpr double kReachPixels = 4;
    return history.stepNear(x, view_.axis, kReachPixels * (view_.to - view_.from) / width());
  }
  const qsizetype row = *nearest(history.validation.along(view_.axis), x);
  return static_cast<std::int64_t>(history.validation.along(Axis::kStep)[row]);
}

QPointF Chart::toPixels(QPointF point) const {
  return {plot_->xAxis->coordToPixel(point.x()), plot_->yAxis->coordToPixel(point.y())};
}

void Chart::setCursorX(std::optional<double> x) {
  if (std::exchange(cursor_, x) == x || !isVisible()) return;
  QString note = hiddenValuesNote(*this);
  if (x && !runs_.isEmpty()) {
    const History& history = runs_.constFirst().history;
    if (const auto step = history.stepNear(*x, view_.axis, 0))
      note = style_.valueText(history.valueAt(style_.metric, static_cast<double>(*step)));
  }
  note_->setText(note);
  plot_->layer(kCursorLayer)->replot();
}

void Chart::paintCursor(QPainter& painter) const {
  if (!cursor_) return;
  const QRect area = plot_->axisRect()->rect();
  const double x = plot_->xAxis->coordToPixel(*cursor_);
  painter.setPen(QPen(color(ColorRole::kFaint), 0));
  painter.drawLine(QLineF(x, area.top(), x, area.bottom()));
  painter.setRenderHint(QPainter::Antialiasing);
  painter.setPen(QPen(color(ColorRole::kSurface), 1));
  for (const RunCurves& run : runs_) {
    const auto step = static_cast<double>(run.history.stepNear(*cursor_, view_.axis, 0).value_or(0));
    const double value = run.history.valueAt(style_.metric, step);
    if (!std::isfinite(value) || *cursor_ > run.history.train.end(view_.axis)) continue;
    painter.setBrush(runColor(run.colorSlot));
    painter.drawEllipse(toPixels({run.history.xAtStep(step, view_.axis), value}), 3.5, 3.5);
  }
}

void Chart::paintInto(QPaintDevice& device, const QRect& area, const std::function<void(QPainter&)>& background) {
  const QScopedValueRollback noCursor(cursor_, std::optional<double>());
  prepare();
  showXLabels(true);
  QCPPainter painter;
  painter.begin(&device);
  background(painter);
  painter.translate(area.topLeft());
  plot_->toPainter(&painter, area.width(), area.height());
  replotSoon();
}

bool Chart::eventFilter(QObject* watched, QEvent* event) {
  const auto* mouse = dynamic_cast<QMouseEvent*>(event);
  const auto xAt = [this](QPointF position) { return plot_->xAxis->pixelToCoord(position.x()); };
  switch (event->type()) {
    case QEvent::MouseMove:
      emit hovered(xAt(mouse->position()), mouse->globalPosition().toPoint());
      break;
    case QEvent::Leave:
      emit hovered(std::nullopt, {});
      break;
    case QEvent::MouseButtonPress:
      pressedAt_ = mouse->pos();
      break;
    case QEvent::MouseButtonRelease:
      if (mouse->button() == Qt::LeftButton && (mouse->pos() - pressedAt_).manhattanLength() < 4) {
        clickedX_ = xAt(mouse->position());
        singleClickTimer_.start(QApplication::doubleClickInterval());
      }
      break;
    case QEvent::MouseButtonDblClick:
      pressedAt_ = {};
      singleClickTimer_.stop();
      emit fitRequested();
      break;
    case QEvent::ContextMenu:
      emit menuRequested(xAt(static_cast<QContextMenuEvent*>(event)->pos()),
                         static_cast<QContextMenuEvent*>(event)->globalPos());
      return true;
    case QEvent::Show:
    case QEvent::Resize:
      // The window may have moved to a screen of another scale.
      plot_->setBufferDevicePixelRatio(devicePixelRatioF());
      plot_->replot(QCustomPlot::rpQueuedReplot);
      break;
    default:
      break;
  }
  return QFrame::eventFilter(watched, event);
}

}  // namespace trainyard
