#include "ui/charts/chart_grid.h"

#include <QAction>
#include <QFileDialog>
#include <QMenu>
#include <utility>

#include <QScrollArea>
#include "base/files.h"
#include "ui/charts/chart.h"
#include "ui/charts/chart_bar.h"
#include "ui/charts/readout.h"
#include "ui/support/background.h"
#include "ui/support/format.h"
#include "ui/theme/icons.h"
#include "ui/widgets/parts.h"

namespace trainyard {
namespace {

constexpr double kMinSteps = 5;
constexpr qsizetype kMaxChartsPerRow = 5;
constexpr int kMinHeight = 236;
constexpr int kMinChartWidth = 165;
constexpr int kMinQualityHeight = 112;
constexpr int kMinDiagnosticHeight = 64;

/// Replaces the rows of `rows` with rows of `charts`, and returns how many there are.
int fillRows(QBoxLayout* rows, const QList<Chart*>& charts, qsizetype perRow) {
  while (const QLayoutItem* item = rows->takeAt(0)) delete item;
  // The rows share the charts evenly, so that none is left alone on the last.
  const qsizetype count = (charts.size() + perRow - 1) / perRow;
  for (qsizetype first = 0, rowsLeft = count; rowsLeft > 0; --rowsLeft) {
    const qsizetype size = (charts.size() - first + rowsLeft - 1) / rowsLeft;
    auto* layout = row({}, {}, 10);
    rows->addLayout(layout, 1);
    for (Chart* chart : charts.mid(std::exchange(first, first + size), size)) layout->addWidget(chart, 1);
  }
  return rows->count();
}

}  // namespace

ChartGrid::ChartGrid(QWidget* parent)
    : QWidget(parent),
      fit_(command(this, "fit", tr("Show all"), {}, QKeySequence("Ctrl+0"))),
      export_(command(this, "exportChart", tr("Export a chart"), icon("export"))),
      bar_(new ChartBar(fit_, export_)),
      readout_(new Readout(this)),
      qualityRows_(column({}, {}, 10)),
      diagnosticRows_(column({}, {}, 10)),
      allRows_(column({qualityRows_, diagnosticRows_}, {}, 10)) {
  QScrollArea* area = scrolled(allRows_);
  area->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Ignored);
  auto* layout = column({bar_, area}, {}, 10);
  layout->setStretch(1, 1);
  setLayout(layout);
  setMinimumHeight(kMinHeight);

  connect(fit_, &QAction::triggered, this, &ChartGrid::fit);
  connect(bar_, &ChartBar::changed, this, [this] {
    const Axis before = view_.axis;
    bar_->applyTo(view_);
    view_.axis == before ? applyView() : fit();
  });
  connect(export_, &QAction::triggered, this, [this] {
    QMenu* menu = popupMenu(this);
    for (Chart* chart : std::as_const(charts_)) {
      // A menu would treat an & in a metric's name as a mnemonic.
      if (!chart->isHidden()) addExports(menu->addMenu(QString(chart->chartStyle().title).replace("&", "&&")), chart);
    }
    menu->popup(mapToGlobal(QPoint(width() - menu->sizeHint().width(), bar_->height())));
  });
  bar_->applyTo(view_);
  fit();
}

void ChartGrid::arrange(const std::vector<std::string>& metrics, const ModalityTraits& traits) {
  const qsizetype perRow = std::clamp<qsizetype>(width() / kMinChartWidth, 4, kMaxChartsPerRow);
  if (metrics == metrics_ && &traits == traits_ && perRow == perRow_) return;
  perRow_ = perRow;
  metrics_ = metrics;
  traits_ = &traits;
  QList<Chart*> quality;
  QList<Chart*> diagnostic;
  for (const std::string& metric : metrics) {
    const ChartStyle style = chartStyleOf(metric, traits);
    Chart* chart = chartFor(style);
    chart->setTitle(style.title);
    (style.isDiagnostic ? diagnostic : quality).append(chart);
  }
  allRows_->setStretchFactor(qualityRows_, 5 * fillRows(qualityRows_, quality, perRow));
  allRows_->setStretchFactor(diagnosticRows_, 3 * fillRows(diagnosticRows_, diagnostic, perRow));
  for (Chart* chart : std::as_const(charts_)) chart->setVisible(quality.contains(chart) || diagnostic.contains(chart));
}

void ChartGrid::resizeEvent(QResizeEvent*) {
  if (traits_ != nullptr) arrange(metrics_, *traits_);
}

Chart* ChartGrid::chartFor(const ChartStyle& style) {
  for (Chart* chart : std::as_const(charts_)) {
    if (chart->chartStyle().metric == style.metric) return chart;
  }
  auto* chart = new Chart(style);
  chart->setObjectName(QString::fromStdString(style.metric) + "Chart");
  chart->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Ignored);
  chart->setMinimumHeight(style.isDiagnostic ? kMinDiagnosticHeight : kMinQualityHeight);
  charts_.append(chart);
  connect(chart, &Chart::fitRequested, this, &ChartGrid::fit);
  connect(chart, &Chart::moved, this, [this](double from, double to) {
    fit_->setEnabled(true);
    view_.from = from;
    view_.to = to;
    applyView();
  });
  connect(chart, &Chart::hovered, this,
          [this, chart](std::optional<double> x, QPoint onScreen) { hover(*chart, x, onScreen); });
  connect(chart, &Chart::picked, this, [this, chart](double x) {
    if (const auto step = chart->stepNear(curves_.value(0).history, x); step > 0) emit stepPicked(*step);
  });
  connect(chart, &Chart::menuRequested, this,
          [this, chart](double x, QPoint onScreen) { showMenu(chart, x, onScreen); });
  return chart;
}

void ChartGrid::showRuns(const RunSnapshot& selected, const QList<RunCurves>& curves) {
  const bool isAnother = curves_.value(0).path != selected.path;
  curves_ = curves;
  checkpoints_ = selected.checkpoints;
  arrange(chartedMetrics(curves), selected.traits());
  for (Chart* chart : std::as_const(charts_)) chart->setRuns(curves);
  bar_->showLegend(curves.value(0), selected.traits());
  highlightRun(view_.highlightedRun);
  if (!fit_->isEnabled() || (isAnother && curves.size() == 1)) fit();
}

void ChartGrid::highlightRun(const QString& run) {
  view_.highlightedRun = curves_.size() > 1 && std::ranges::count(curves_, run, &RunCurves::path) > 0 ? run : QString();
  applyView();
}

void ChartGrid::hover(const Chart& chart, std::optional<double> x, QPoint onScreen) {
  // The cursor snaps to a step of the first run that reaches `x`, or else to the last step of any run.
  std::optional<double> place;
  for (const RunCurves& run : x ? curves_ : QList<RunCurves>()) {
    const auto step = chart.stepNear(run.history, *x);
    if (!step) continue;
    const double end = run.history.xAtStep(static_cast<double>(*step), view_.axis);
    const bool reaches = run.history.train.end(view_.axis) >= *x;
    place = reaches ? end : std::max(place.value_or(end), end);
    if (reaches) break;
  }
  for (Chart* linked : std::as_const(charts_)) linked->setCursorX(place);
  place ? readout_->showAt(chart, *place, onScreen) : readout_->hide();
}

void ChartGrid::showMenu(Chart* chart, double x, QPoint onScreen) {
  QMenu* menu = popupMenu(this);
  if (const auto step = chart->stepNear(curves_.value(0).history, x); step > 0) {
    connect(menu->addAction((traits_ == &traits_of(Task::kGrpo) ? tr("Show the groups of step %1")
                                                                : tr("Show the samples of step %1"))
                                .arg(*step)),
            &QAction::triggered, this, [this, step] { emit stepPicked(*step); });
    std::optional<std::int64_t> before;
    for (const Checkpoint& checkpoint : std::as_const(checkpoints_)) {
      if (checkpoint.position.step < *step) before = checkpoint.position.step;
    }
    QAction* branch = menu->addAction(before ? tr("Branch from the checkpoint of step %1…").arg(*before)
                                             : tr("No checkpoint comes before this step"));
    branch->setObjectName("branchHere");
    branch->setEnabled(before.has_value());
    connect(branch, &QAction::triggered, this, [this, before] { emit branchRequested(*before); });
    menu->addSeparator();
  }
  addExports(menu, chart);
  menu->popup(onScreen);
}

void ChartGrid::addExports(QMenu* menu, Chart* chart) {
  for (const auto& [format, suffix] :
       {std::pair(ChartFormat::kPng, QString("png")), std::pair(ChartFormat::kPdf, QString("pdf")),
        std::pair(ChartFormat::kCsv, QString("csv"))}) {
    QAction* action = menu->addAction(tr("Export as %1…").arg(suffix.toUpper()));
    action->setObjectName(suffix);
    connect(action, &QAction::triggered, this, [this, chart, format, suffix] { askToExport(chart, format, suffix); });
  }
}

void ChartGrid::askToExport(Chart* chart, ChartFormat format, const QString& suffix) {
  auto* dialog = new QFileDialog(this, tr("Export the chart"), QDir::currentPath(), "*." + suffix);
  dialog->setAttribute(Qt::WA_DeleteOnClose);
  dialog->setAcceptMode(QFileDialog::AcceptSave);
  dialog->setDefaultSuffix(suffix);
  dialog->selectFile(fileName(curves_.value(0).path) + "-" +
                     chart->chartStyle().title.toLower().replace(' ', '-').replace('/', '-') + "." + suffix);
  connect(dialog, &QFileDialog::fileSelected, this, [this, chart, format](const QString& file) {
    const auto write = [file, bytes = captureChart(*chart, format)]() -> Continuation {
      writeChartFile(file, bytes());
      return [] {};
    };
    inBackground(this, write, [this](const UiError& error) { emit failed(error.text()); });
  });
  dialog->open();
}

void ChartGrid::fit() {
  fit_->setEnabled(false);
  double end = 0;
  for (const RunCurves& run : std::as_const(curves_)) end = std::max(end, run.history.train.end(view_.axis));
  if (view_.axis == Axis::kStep || end == 0) end = std::max(end, kMinSteps);
  // The margins keep the first and last points from being clipped.
  view_.from = -0.02 * end;
  view_.to = 1.02 * end;
  applyView();
}

void ChartGrid::applyView() {
  for (Chart* chart : std::as_const(charts_)) chart->setView(view_);
}

}  // namespace trainyard
