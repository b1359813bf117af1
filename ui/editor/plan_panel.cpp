#include "ui/editor/plan_panel.h"

#include <QAction>

#include "base/format.h"
#include "recipe/settings.h"
#include "ui/editor/live_plan.h"
#include "ui/editor/memory_bar.h"
#include "ui/models/format.h"
#include "ui/widgets/parts.h"
#include "ui/widgets/tile.h"

namespace trainyard {
namespace {

/// The YAML below must keep its room. The tool tip has the rest.
void showBriefly(QLabel* label, const QString& text) {
  constexpr qsizetype kLongest = 260;
  constexpr int kMostLines = 3;
  setBriefText(label, text, kMostLines, kLongest);
  label->setVisible(!text.isEmpty());
}

}  // namespace

PlanPanel::PlanPanel(const LivePlan* plan, QAction* fit)
    : plan_(plan),
      fit_(fit),
      verdict_(label({}, "state")),
      fitButton_(button(fit, "offer")),
      steps_(new Tile("planSteps", tr("Steps"))),
      parameters_(new Tile("planParameters", tr("Parameters"))),
      memory_(new Tile("planMemory", tr("Memory"))),
      bar_(new MemoryBar),
      stepTime_(paragraph({}, "caption")),
      defaults_(paragraph({}, "caption")),
      misfit_(paragraph({}, "error")),
      notices_(paragraph({}, "notice")),
      figures_(frame("", column({row({steps_, parameters_, memory_}), bar_, stepTime_, defaults_, misfit_, notices_}))),
      remark_(paragraph({}, "muted")) {
  setRole(this, "panel");
  verdict_->setObjectName("planVerdict");
  stepTime_->setObjectName("planStepTime");
  defaults_->setObjectName("planDefaults");
  misfit_->setObjectName("planMisfit");
  remark_->setObjectName("planRemark");
  QLabel* heading = label(tr("Plan"), "heading");
  heading->setMinimumHeight(28);
  setLayout(column({row({heading, verdict_, kStretch, fitButton_}), remark_, figures_}, {kMargin, 8, kMargin, 14}, 6));
  connect(plan, &LivePlan::changed, this, &PlanPanel::refresh);
}

void PlanPanel::refresh() {
  const QJsonObject& report = plan_->report();
  const QString waiting =
      plan_->signature().isEmpty() ? tr("Fix the recipe to see its steps and its memory.") : tr("Working it out…");
  const QString remark = plan_->remark().isEmpty() ? waiting : plan_->remark();
  showBriefly(remark_, report.isEmpty() ? remark : QString());
  setRole(remark_, plan_->hasFailed() ? "error" : "muted");
  // The old figures stay, faint, until the new ones come, so that nothing jumps while the user types.
  figures_->setVisible(!report.isEmpty());
  figures_->setEnabled(plan_->isCurrent());
  if (!report.isEmpty()) showFigures(report);
  showVerdict(report);
}

void PlanPanel::showFigures(const QJsonObject& report) {
  const qint64 ranks = report["ranks"].toInteger();
  const qint64 capacity = report["available_bytes_per_rank"].toInteger();
  steps_->setFigure(QString::number(report["steps"].toInteger()),
                    dotted({ranks == 1 ? tr("1 rank") : tr("%1 ranks").arg(ranks),
                            tr("ZeRO %1").arg(report["zero"].toInt()), report["precision"].toString()}));
  showStepTime(report);
  showDefaults(report["defaults"].toObject());
  parameters_->setFigure(countText(report["parameters"].toDouble()),
                         tr("%1 trained").arg(countText(report["trainable_parameters"].toDouble())));
  const qint64 host = report["host_bytes_per_rank"].toInteger();
  memory_->setTitle(report["device"] == "cuda" ? tr("Memory per GPU") : tr("Memory per rank"));
  memory_->setFigure(
      bytesText(report["peak_bytes_per_rank"].toInteger()),
      dotted({tr("of %1").arg(bytesText(capacity)), host > 0 ? tr("host %1").arg(bytesText(host)) : ""}));
  bar_->showParts(report["parts"].toObject(), capacity);
  showBriefly(misfit_, report["misfit"].toString());
  showBriefly(notices_, report["notices"].toVariant().toStringList().join('\n'));
}

void PlanPanel::showStepTime(const QJsonObject& report) {
  const double seconds = report["estimated_step_seconds"].toDouble();
  const qint64 link = report["link_bytes_per_step"].toInteger();
  const int layers = report["recomputed_layers"].toInt();
  const QString whole = QString::fromStdString(describe_duration(seconds * report["steps"].toDouble()));
  stepTime_->setText(dotted(
      {tr("Estimated %1 s a step, %2 in all").arg(std::max(seconds, 0.01), 0, 'f', seconds < 1 ? 2 : 1).arg(whole),
       link > 0 ? tr("%1 a step between GPUs").arg(bytesText(link)) : "",
       layers > 0 ? tr("recomputed layers: %1").arg(layers) : ""}));
  stepTime_->setVisible(seconds > 0);
}

void PlanPanel::showDefaults(const QJsonObject& defaults) {
  QStringList values;
  QStringList reasons;
  for (auto chosen = defaults.begin(); chosen != defaults.end(); ++chosen) {
    const QString name = QString::fromStdString(find_setting(chosen.key().toStdString()).label);
    values.append(name + " " + chosen->toObject()["value"].toVariant().toString());
    reasons.append(name + ": " + chosen->toObject()["reason"].toString());
  }
  defaults_->setText(tr("Automatic: %1").arg(dotted(values)));
  defaults_->setToolTip(reasons.join('\n'));
  defaults_->setVisible(!values.isEmpty());
}

void PlanPanel::showVerdict(const QJsonObject& report) {
  const bool fits = report["fits"].toBool();
  const bool isCurrent = plan_->isCurrent();
  verdict_->setVisible(!report.isEmpty());
  verdict_->setText(!isCurrent ? tr("Out of date") : fits ? tr("Fits") : tr("Does not fit"));
  setStyleProperty(verdict_, "state", !isCurrent ? "stopped" : fits ? "finished" : "failed");
  QString obstacle;
  if (!isCurrent) {
    obstacle = tr("The plan is not up to date yet.");
  } else if (fits) {
    obstacle = tr("It fits as it is.");
  } else if (report["fit"].isNull()) {
    obstacle = report["misfit"].toString();
  }
  setAvailable(fit_, obstacle);
  fitButton_->setVisible(!report.isEmpty() && !fits);
}

}  // namespace trainyard
