#include "ui/verdict/evaluations.h"

#include <QDateTime>
#include <QDir>

#include "ui/support/background.h"
#include "ui/support/format.h"
#include "verdict/report_parts.h"
#include "verdict/words.h"

namespace trainyard {

QStringList evaluationFolders(const QString& run) {
  const QDir parent(run + "/" + evaluation_files::kFolder);
  QStringList folders = parent.entryList(QDir::Dirs | QDir::NoDotAndDotDot, QDir::Name);
  for (QString& folder : folders) folder = parent.filePath(folder);
  return folders;
}

EvaluationList readEvaluations(const QString& run) {
  EvaluationList list{.readable = list_evaluations(toPath(run))};
  for (const QString& folder : evaluationFolders(run)) {
    const auto nameOf = [](const StoredEvaluation& stored) { return fromPath(stored.path.filename()); };
    if (std::ranges::count(list.readable, fileName(folder), nameOf) > 0) continue;
    try {
      open_evaluation(toPath(folder));
    } catch (const std::exception& error) {
      list.problems.append(QString::fromUtf8(error.what()));
    }
  }
  return list;
}

std::shared_ptr<const ScoredRows> readScoredRows(const std::filesystem::path& folder) {
  auto rows = std::make_shared<ScoredRows>();
  rows->evaluation = read_evaluation(folder);
  rows->outcomes = row_outcomes(rows->evaluation);
  return rows;
}

QString evaluationTitle(const EvaluationInfo& info) {
  const QDateTime time = QDateTime::fromSecsSinceEpoch(static_cast<qint64>(info.time));
  const bool hasOtherBaseline = !info.baseline.empty() && !info.baseline_is_base;
  return joinWithDots({info.data.empty() ? QObject::tr("Validation rows") : fileName(fromView(info.data)),
                       info.step ? QObject::tr("step %1").arg(*info.step) : QString(),
                       hasOtherBaseline ? QObject::tr("against %1").arg(baselineName(info)) : QString(),
                       QLocale::c().toString(time, "d MMM HH:mm")});
}

QString baselineName(const EvaluationInfo& info) {
  return info.baseline_is_base ? QObject::tr("Base") : fromView(display_name(info.baseline));
}

QString modelName(const EvaluationInfo& info) {
  const bool isBesideAnother = !info.baseline.empty() && !info.baseline_is_base;
  return isBesideAnother && info.step ? QObject::tr("Step %1").arg(*info.step) : QObject::tr("Tuned");
}

QString promptTitle(const EvaluationInfo& info) {
  if (info.kind == AnswerKind::kTranscript) return QObject::tr("Clip");
  return info.kind == AnswerKind::kClass ? QObject::tr("Image") : QObject::tr("Prompt");
}

QString referenceTitle(const EvaluationInfo& info) {
  return info.kind == AnswerKind::kClass ? QObject::tr("Label") : fromView(reply_titles(info.shape).reference);
}

}  // namespace trainyard
