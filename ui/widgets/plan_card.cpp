#include "ui/widgets/plan_card.h"

#include <QJsonDocument>
#include <QJsonObject>

#include "ui/models/wording.h"
#include "ui/widgets/parts.h"
#include "ui/widgets/tile.h"

namespace trainyard {

PlanCard::PlanCard()
    : steps_(new Tile("planSteps", tr("Steps"))),
      parameters_(new Tile("planParameters", tr("Parameters"))),
      memory_(new Tile("planMemory", tr("Memory"))),
      parts_(paragraph({}, "caption")),
      notices_(paragraph({}, "notice")),
      plan_(frame("", column({row({steps_, parameters_, memory_}), frame("rule"), parts_, notices_}))),
      advice_(paragraph(tr("Check reads the model and the data, and works out the steps and the memory."), "muted")) {
  setRole(this, "card");
  parts_->setObjectName("planParts");
  setLayout(column({label(tr("Plan"), "heading"), advice_, plan_}, {kMargin, 14, kMargin, 14}));
  clear();
}

void PlanCard::showPlan(const QString& report) {
  const QJsonObject plan = QJsonDocument::fromJson(report.toUtf8()).object();
  steps_->setFigure(QString::number(plan["steps"].toInteger()), tr("in all"));
  parameters_->setFigure(countText(plan["parameters"].toDouble()),
                         tr("%1 trained").arg(countText(plan["trainable_parameters"].toDouble())));
  memory_->setFigure(bytesText(plan["peak_bytes_per_rank"].toInteger()), tr("for each rank"));

  const QJsonObject memory = plan["parts"].toObject();
  QStringList parts;
  for (const auto& [key, name] : {std::pair("weights", tr("Weights")), std::pair("gradients", tr("Gradients")),
                                  std::pair("optimizer", tr("Optimizer")), std::pair("activations", tr("Activations")),
                                  std::pair("buffers", tr("Buffers"))}) {
    parts.append(QString(name + " " + bytesText(memory[key].toInteger())).replace(' ', QChar::Nbsp));
  }
  if (const qint64 host = plan["host_bytes_per_rank"].toInteger(); host > 0) {
    parts.append(tr("On the host %1").arg(bytesText(host)).replace(' ', QChar::Nbsp));
  }
  parts_->setText(dotted(parts));

  const QStringList notices = plan["notices"].toVariant().toStringList();
  notices_->setText(notices.join('\n'));
  notices_->setVisible(!notices.isEmpty());
  advice_->hide();
  plan_->show();
}

void PlanCard::clear() {
  plan_->hide();
  advice_->show();
}

}  // namespace trainyard
