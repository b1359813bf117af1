#include "ui/charts/chart_grid.h"

#include <QAction>
#include <QGridLayout>
#include <QPainter>
#include <QSettings>
#include <QSlider>

#include "ui/charts/chart.h"
#include "ui/models/wording.h"
#include "ui/widgets/parts.h"

namespace trainyard {
namespace {

constexpr auto kSmoothingKey = "charts/smoothing";
constexpr double kFewestSteps = 5;

QString shortNumber(double value) { return QString::number(value, 'g', 5); }
QString shortPercent(double fraction) { return shortNumber(fraction * 100) + "%"; }
QString shortCount(double count) { return count < 1000 ? shortNumber(count) : countText(count).replace(".0", ""); }
QString shortRate(double rate) { return rateText(rate).replace(".00e", "e").replace("0e", "e"); }

/// A legend's entry: a sample of the mark, then its name.
class LegendKey : public QLabel {
 public:
  enum class Mark : std::uint8_t { kLine, kDot, kTriangle };

  LegendKey(const QString& name, Mark mark, Ink ink) : QLabel(name), mark_(mark), ink_(ink) {
    setTextFormat(Qt::PlainText);
    setRole(this, "caption");
    setIndent(24);
  }

 protected:
  void paintEvent(QPaintEvent* event) override {
    QLabel::paintEvent(event);
    QPainter painter(this);
    painter.setRenderHint(QPainter::Antialiasing);
    painter.setPen(Qt::NoPen);
    painter.setBrush(color(ink_));
    painter.translate(13, height() / 2.0);
    if (mark_ == Mark::kLine) painter.drawRoundedRect(QRectF(-6, -1, 12, 2.5), 1, 1);
    if (mark_ == Mark::kDot) painter.drawEllipse(QPointF(2, 0), 3.5, 3.5);
    if (mark_ == Mark::kTriangle) painter.drawPolygon(QPolygonF({QPointF(-2.5, 4), QPointF(6.5, 4), QPointF(2, -4)}));
  }

 private:
  Mark mark_;
  Ink ink_;
};

}  // namespace

ChartGrid::ChartGrid(QWidget* parent)
    : QWidget(parent),
      loss_(new Chart({tr("Loss"), lossText, shortNumber})),
      accuracy_(new Chart({tr("Accuracy"), percentText, shortPercent})),
      rate_(new Chart({tr("Learning rate"), rateText, shortRate, /*smooths=*/false, /*startsAtZero=*/true})),
      throughput_(new Chart({tr("Tokens per second"), countText, shortCount, /*smooths=*/true, /*startsAtZero=*/true})),
      charts_{loss_, accuracy_, rate_, throughput_},
      fit_(command(this, "fit", tr("Show all steps"), {}, QKeySequence("Ctrl+0"))) {
  loss_->setObjectName("lossChart");
  accuracy_->setObjectName("accuracyChart");
  rate_->setObjectName("rateChart");
  throughput_->setObjectName("throughputChart");

  auto* grid = new QGridLayout;
  grid->setSpacing(kGap);
  for (int i = 0; Chart* chart : charts_) {
    grid->addWidget(chart, i / 2, i % 2);
    grid->setColumnStretch(i++ % 2, 1);
    link(chart);
  }
  grid->setRowStretch(0, 3);
  grid->setRowStretch(1, 2);
  auto* layout = column({makeToolbar(), grid}, {}, 6);
  layout->setStretch(1, 1);
  setLayout(layout);

  connect(fit_, &QAction::triggered, this, &ChartGrid::fit);
  fit();
}

QLayout* ChartGrid::makeToolbar() {
  auto* slider = new QSlider(Qt::Horizontal);
  slider->setObjectName("smoothing");
  slider->setAccessibleName(tr("Smoothing"));
  slider->setRange(0, 99);
  slider->setFixedWidth(110);
  auto* weight = label({}, "caption");
  weight->setFixedWidth(30);
  const auto smooth = [this, weight](int percent) {
    weight->setText(QString::number(percent / 100.0, 'f', 2));
    for (Chart* chart : charts_) chart->setSmoothing(percent / 100.0);
  };
  slider->setValue(QSettings().value(kSmoothingKey, 60).toInt());
  smooth(slider->value());
  connect(slider, &QSlider::valueChanged, this, smooth);
  connect(slider, &QSlider::valueChanged, this, [](int percent) { QSettings().setValue(kSmoothingKey, percent); });

  QToolButton* fit = button(fit_, "quiet");
  connect(fit_, &QAction::enabledChanged, fit, &QWidget::setVisible);
  slider->setMinimumHeight(26);  // As high as that button, so that the charts stay put when it appears.

  return row({new LegendKey(tr("Training"), LegendKey::Mark::kLine, Ink::kAccent),
              new LegendKey(tr("Validation"), LegendKey::Mark::kDot, Ink::kValidation),
              new LegendKey(tr("Checkpoint"), LegendKey::Mark::kTriangle, Ink::kSuccess), kStretch, fit,
              label(tr("Smoothing"), "caption"), slider, weight});
}

void ChartGrid::link(Chart* chart) {
  connect(chart, &Chart::fitRequested, this, &ChartGrid::fit);
  connect(chart, &Chart::stepsMoved, this, [this](double from, double to) {
    fit_->setEnabled(true);
    showSteps(from, to);
  });
  connect(chart, &Chart::hovered, this, [this](std::optional<double> step) {
    for (Chart* linked : charts_) linked->setCursorStep(step);
  });
}

void ChartGrid::showRun(const RunSnapshot& run) {
  QList<double> saves;
  for (const Checkpoint& checkpoint : run.checkpoints) saves.append(static_cast<double>(checkpoint.position.step));
  loss_->setData(run.loss, run.validationLoss, saves);
  accuracy_->setData(run.accuracy, run.validationAccuracy, {});
  rate_->setData(run.rate, {}, {});
  throughput_->setTitle(run.throughputTitle());
  throughput_->setData(run.throughput, {}, {});

  lastStep_ = run.loss.isEmpty() ? 0 : run.loss.steps.last();
  if (std::exchange(path_, run.path) != run.path || !fit_->isEnabled()) fit();
}

void ChartGrid::showSteps(double from, double to) {
  for (Chart* chart : charts_) chart->setSteps(from, to);
}

void ChartGrid::fit() {
  fit_->setEnabled(false);
  // The margins keep a point at either end whole.
  const double steps = std::max(lastStep_, kFewestSteps);
  showSteps(-0.015 * steps, 1.015 * steps);
}

}  // namespace trainyard
