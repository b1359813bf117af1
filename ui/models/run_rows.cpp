#include "ui/models/run_rows.h"

#include <QDateTime>
#include <algorithm>

#include "ui/models/wording.h"

namespace trainyard {
namespace {

QString textOf(const Json& value) {
  return QString::fromStdString(value.is_string() ? value.get<std::string>() : json_line(value)).trimmed();
}

QString detail(const Event& event, const char* name) {
  return event.details.contains(name) ? textOf(event.details[name]) : QString();
}

QString pairsOf(const Json& object) {
  QStringList pairs;
  for (const auto& [key, value] : object.items()) pairs.append(QString::fromStdString(key) + " " + textOf(value));
  return dotted(pairs);
}

QString describeMemory(const Json& ranks) {
  QStringList parts;
  for (const Json& rank : ranks) {
    const auto bytes = [&](const char* key) {
      return bytesText(rank.contains(key) && rank[key].is_number() ? rank[key].get<qint64>() : 0);
    };
    parts.append(QObject::tr("Rank %1 peaked at %2 (estimated %3)")
                     .arg(parts.size())
                     .arg(bytes("peak_bytes"), bytes("estimated_bytes")));
  }
  return dotted(parts);
}

QString describe(const Event& event) {
  if (event.type == "memory" && event.details.contains("ranks")) return describeMemory(event.details["ranks"]);
  if (event.details.contains("message")) return detail(event, "message");
  if (event.type == "saved") return nameOf(detail(event, "path"));
  if (event.type == "answered") return detail(event, "prompt");
  if (event.type == "branched") return QObject::tr("From %1").arg(detail(event, "parent"));
  return pairsOf(event.details.contains("settings") ? event.details["settings"] : event.details);
}

}  // namespace

QList<Row> runRows(const QList<RunSummary>& runs) {
  QList<Row> rows;
  for (const auto& [path, status] : runs) {
    const QString progress = status.steps > 0 ? QObject::tr("step %1 of %2").arg(status.step).arg(status.steps) : "";
    rows.append({path, {nameOf(path), dotted({stateText(status.state), progress})}, stateInk(status.state), path});
  }
  return rows;
}

QList<Column> eventColumns() {
  return {{QObject::tr("Time")}, {QObject::tr("Step"), true}, {QObject::tr("Event")}, {QObject::tr("Details")}};
}

QList<Row> eventRows(const QList<Event>& events) {
  QList<Row> rows;
  for (const Event& event : events) {
    const QString time = QDateTime::fromSecsSinceEpoch(static_cast<qint64>(event.time)).toString("d MMM  HH:mm:ss");
    const QString type = QString::fromStdString(event.type);
    const QString details = describe(event);
    std::optional<Ink> ink;
    if (type == "failed") ink = Ink::kDanger;
    if (type == "notice" || type == "restarted") ink = Ink::kWarning;
    rows.prepend({QString::number(rows.size()),
                  {time, QString::number(event.step), type.left(1).toUpper() + type.mid(1), details.simplified()},
                  ink,
                  details});
  }
  return rows;
}

Answers answersIn(const QList<Event>& events) {
  Answers answers;
  for (const Event& event : events) {
    if (event.type != "answered") continue;
    if (answers.rows.isEmpty()) answers.firstStep = event.step;
    answers.latestStep = event.step;
    const QString prompt = detail(event, "prompt");
    auto row = std::ranges::find(answers.rows, prompt, &Row::key);
    if (row == answers.rows.end()) row = answers.rows.insert(row, {prompt, {prompt, "", ""}});
    const QString answer = detail(event, "answer");
    row->cells[event.step == answers.firstStep ? 1 : 2] = answer.isEmpty() ? QObject::tr("(no text)") : answer;
  }
  return answers;
}

}  // namespace trainyard
