#include "ui/charts/chart_grid.h"

#include <QAction>
#include <QFileDialog>
#include <QMenu>

#include "base/files.h"
#include "ui/charts/chart.h"
#include "ui/charts/chart_bar.h"
#include "ui/charts/readout.h"
#include "ui/charts/ticks.h"
#include "ui/models/format.h"
#include "ui/support/background.h"
#include "ui/theme/icons.h"
#include "ui/widgets/parts.h"

namespace trainyard {
namespace {

constexpr double kFewestSteps = 5;
constexpr int kHeightForTwoRows = 330;

QString shortNumber(double value) { return QString::number(value, 'g', 5).replace("e-0", "e-"); }
QString shortPercent(double fraction) { return shortNumber(fraction * 100) + "%"; }
QString shortRate(double rate) { return rateText(rate).replace(".00e", "e").replace("0e", "e"); }
QString memoryText(double bytes) { return std::isfinite(bytes) ? bytesText(qRound64(bytes)) : countText({}); }
QString shortMemory(double bytes) { return bytes == 0 ? "0" : memoryText(bytes).replace(".0 ", " ").remove(' '); }

QLayout* evenRow(std::initializer_list<Chart*> charts) {
  auto* layout = row({}, {}, 10);
  for (Chart* chart : charts) {
    chart->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Preferred);
    layout->addWidget(chart, 1);
  }
  return layout;
}

}  // namespace

ChartGrid::ChartGrid(QWidget* parent)
    : QWidget(parent),
      fit_(command(this, "fit", tr("Show all"), {}, QKeySequence("Ctrl+0"))),
      export_(command(this, "exportChart", tr("Export a chart"), icon("export"))),
      bar_(new ChartBar(fit_, export_)),
      readout_(new Readout(this)) {
  using enum Measure;
  auto* upper =
      evenRow({addChart("lossChart", new Chart({kLoss, tr("Loss"), lossText, shortNumber, true, false, true})),
               accuracy_ = addChart("accuracyChart", new Chart({kAccuracy, {}, percentText, shortPercent})),
               wordErrors_ = addChart("wordErrorsChart", new Chart({kWordErrors, tr("Word error rate"), percentText,
                                                                    shortPercent, false, true}))});
  lowerRow_ = frame(
      "",
      evenRow(
          {addChart("rateChart", new Chart({kRate, tr("Learning rate"), rateText, shortRate, false, true, true})),
           addChart("normChart",
                    new Chart({kGradientNorm, tr("Gradient norm"), lossText, shortNumber, true, true, true})),
           throughput_ = addChart("throughputChart", new Chart({kThroughput, {}, countText, shortCount, true, true})),
           addChart("memoryChart", new Chart({kMemory, tr("Peak memory"), memoryText, shortMemory, false, true}))}));
  auto* layout = column({bar_, upper, lowerRow_}, {}, 10);
  layout->setStretch(1, 5);
  layout->setStretch(2, 3);
  setLayout(layout);
  setMinimumHeight(170);

  connect(fit_, &QAction::triggered, this, &ChartGrid::fit);
  connect(bar_, &ChartBar::changed, this, [this] {
    const Axis before = view_.axis;
    bar_->applyTo(view_);
    view_.axis == before ? applyView() : fit();
  });
  connect(export_, &QAction::triggered, this, [this] {
    QMenu* menu = popupMenu(this);
    for (Chart* chart : std::as_const(charts_)) {
      if (!chart->isHidden()) addExports(menu->addMenu(chart->looks().title), chart);
    }
    menu->popup(mapToGlobal(QPoint(width() - menu->sizeHint().width(), bar_->height())));
  });
  bar_->applyTo(view_);
  fit();
}

Chart* ChartGrid::addChart(const char* name, Chart* chart) {
  chart->setObjectName(name);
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
    if (const auto step = curves_.value(0).history.stepNear(x, view_.axis, chart->reach())) emit stepPicked(*step);
  });
  connect(chart, &Chart::menuRequested, this,
          [this, chart](double x, QPoint onScreen) { offerMenu(chart, x, onScreen); });
  return chart;
}

void ChartGrid::showRuns(const RunSnapshot& selected, const QList<Curves>& curves) {
  const bool isAnother = curves_.value(0).path != selected.path;
  curves_ = curves;
  checkpoints_ = selected.checkpoints;
  for (Chart* chart : std::as_const(charts_)) chart->setRuns(curves);
  wordErrors_->setVisible(selected.recipe.task == Task::kSpeech);
  accuracy_->setTitle(selected.accuracyTitle());
  throughput_->setTitle(selected.throughputTitle());
  bar_->explain(curves.value(0), selected.countsImages());
  spotlight(view_.spotlit);
  if (!fit_->isEnabled() || (isAnother && curves.size() == 1)) fit();
}

void ChartGrid::spotlight(const QString& run) {
  view_.spotlit = curves_.size() > 1 && std::ranges::count(curves_, run, &Curves::path) > 0 ? run : QString();
  applyView();
}

void ChartGrid::resizeEvent(QResizeEvent*) { lowerRow_->setHidden(height() < kHeightForTwoRows); }

void ChartGrid::hover(const Chart& chart, std::optional<double> x, QPoint onScreen) {
  // The cursor snaps to a step of the first run that has come so far, or else to the last step of all.
  std::optional<double> place;
  for (const Curves& run : x ? curves_ : QList<Curves>()) {
    const auto step = run.history.stepNear(*x, view_.axis, chart.reach());
    if (!step) continue;
    const double end = run.history.placeOf(static_cast<double>(*step), view_.axis);
    const bool reaches = run.history.train.end(view_.axis) >= *x;
    place = reaches ? end : std::max(place.value_or(end), end);
    if (reaches) break;
  }
  for (Chart* linked : std::as_const(charts_)) linked->setCursorPlace(place);
  place ? readout_->showAt(chart, *place, onScreen) : readout_->hide();
}

void ChartGrid::offerMenu(Chart* chart, double x, QPoint onScreen) {
  QMenu* menu = popupMenu(this);
  if (const auto step = curves_.value(0).history.stepNear(x, view_.axis, chart->reach())) {
    connect(menu->addAction(tr("Show the samples of step %1").arg(*step)), &QAction::triggered, this,
            [this, step] { emit stepPicked(*step); });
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
  dialog->selectFile(nameOf(curves_.value(0).path) + "-" + chart->looks().title.toLower().replace(' ', '-') + "." +
                     suffix);
  connect(dialog, &QFileDialog::fileSelected, this, [this, chart, format](const QString& file) {
    const auto write = [file, bytes = captureChart(*chart, format)]() -> Continuation {
      writeChartFile(file, bytes());
      return [] {};
    };
    inBackground(this, write, [this](const QString& message) { emit failed(message); });
  });
  dialog->open();
}

void ChartGrid::fit() {
  fit_->setEnabled(false);
  double end = 0;
  for (const Curves& run : std::as_const(curves_)) end = std::max(end, run.history.train.end(view_.axis));
  if (view_.axis == Axis::kStep || end == 0) end = std::max(end, kFewestSteps);
  // The margins keep a point at either end whole.
  view_.from = -0.02 * end;
  view_.to = 1.02 * end;
  applyView();
}

void ChartGrid::applyView() {
  for (Chart* chart : std::as_const(charts_)) chart->setView(view_);
}

}  // namespace trainyard
