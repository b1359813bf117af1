#include "ui/charts/chart_bar.h"

#include <QActionGroup>
#include <QPainter>
#include <QSlider>

#include "ui/support/format.h"
#include "ui/support/preferences.h"
#include "ui/theme/theme.h"
#include "ui/widgets/parts.h"

namespace trainyard {
namespace {

constexpr auto kAxisKey = "charts/axis";
constexpr auto kLogarithmicKey = "charts/logarithmic";
constexpr auto kSmoothingKey = "charts/smoothing";

/// A legend entry: the mark, then its name.
class LegendEntry : public QLabel {
 public:
  explicit LegendEntry(Mark mark) : QLabel(markName(mark)), mark_(mark) {
    setTextFormat(Qt::PlainText);
    setRole(this, "caption");
    setIndent(15);
    setMinimumWidth(1);  // The controls matter more in a narrow window.
  }

 protected:
  void paintEvent(QPaintEvent* event) override {
    QLabel::paintEvent(event);
    QPainter painter(this);
    drawMark(painter, mark_, {6, height() / 2.0}, color(ColorRole::kMuted));
  }

 private:
  Mark mark_;
};

}  // namespace

ChartBar::ChartBar(QAction* fit, QAction* exportChart)
    : axes_(new QActionGroup(this)),
      logarithmic_(command(this, "logarithmic", tr("Log"), {}, QKeySequence("Ctrl+L"))),
      smoothing_(new QSlider(Qt::Horizontal)) {
  logarithmic_->setCheckable(true);
  logarithmic_->setChecked(preference(kLogarithmicKey).toBool());
  smoothing_->setObjectName("smoothing");
  smoothing_->setAccessibleName(tr("Smoothing"));
  smoothing_->setRange(0, 99);
  smoothing_->setFixedWidth(80);
  smoothing_->setValue(preference(kSmoothingKey, 60).toInt());

  auto* legend = row({}, {4, 0, 0, 0});
  for (const Mark mark :
       {Mark::kValidation, Mark::kCheckpoint, Mark::kChange, Mark::kRestart, Mark::kSkipped, Mark::kSpike}) {
    legend->addWidget(legend_[mark] = new LegendEntry(mark));
  }
  QToolButton* fitButton = button(fit, "quiet");
  connect(fit, &QAction::enabledChanged, fitButton, &QWidget::setVisible);
  setLayout(row({makeAxes(), frame("segments", row({button(logarithmic_, "segment")}, {2, 2, 2, 2})), legend, kStretch,
                 fitButton, label(tr("Smoothing"), "caption"), smoothing_, iconButton(exportChart)}));

  const auto apply = [this] {
    setPreference(kAxisKey, axes_->checkedAction()->data());
    setPreference(kLogarithmicKey, logarithmic_->isChecked());
    if (!smoothing_->isSliderDown()) setPreference(kSmoothingKey, smoothing_->value());
    smoothing_->setToolTip(QString::number(smoothing_->value() / 100.0, 'f', 2));
    emit changed();
  };
  connect(axes_, &QActionGroup::triggered, this, apply);
  connect(logarithmic_, &QAction::toggled, this, apply);
  connect(smoothing_, &QSlider::valueChanged, this, apply);
  connect(smoothing_, &QSlider::sliderReleased, this, apply);
}

QWidget* ChartBar::makeAxes() {
  auto* layout = row({}, {2, 2, 2, 2}, 2);
  for (const auto& [name, title] :
       {std::pair("byStep", tr("Step")), std::pair("byTokens", tr("Tokens")), std::pair("byTime", tr("Time"))}) {
    QAction* action = command(this, name, title);
    action->setCheckable(true);
    action->setData(static_cast<int>(axes_->actions().size()));
    layout->addWidget(button(axes_->addAction(action), "segment"));
  }
  axes_->actions().value(preference(kAxisKey).toInt(), axes_->actions().first())->setChecked(true);
  return frame("segments", layout);
}

void ChartBar::applyTo(ChartView& view) const {
  view.axis = static_cast<Axis>(axes_->checkedAction()->data().toInt());
  view.logarithmic = logarithmic_->isChecked();
  view.smoothing = smoothing_->value() / 100.0;
}

void ChartBar::showLegend(const RunCurves& run, const ModalityTraits& traits) {
  legend_[Mark::kValidation]->setVisible(run.history.validation.size() > 0);
  for (const auto& [mark, steps] : run.marks) legend_[mark]->setVisible(!steps.isEmpty());
  setCommandText(axes_->actions().at(static_cast<int>(Axis::kTokens)), capitalized(traits.unit_plural));
}

}  // namespace trainyard
