#include "ui/models/run_snapshot.h"

#include <QDir>
#include <QFile>
#include <algorithm>
#include <limits>
#include <span>

#include "ui/models/background.h"

namespace trainyard {
namespace {

constexpr qint64 kLogTailBytes = 32'000;
constexpr std::size_t kRecentSteps = 50;
/// Checkpoints change with an event, unless someone deletes one by hand.
constexpr int kRefreshesPerListing = 10;
constexpr double kNoValue = std::numeric_limits<double>::quiet_NaN();

template <typename Value>
void follow(Series& series, std::span<const MetricsRow> rows, std::size_t kept, Value value) {
  series.keepFirst(static_cast<qsizetype>(kept));
  for (const MetricsRow& row : rows.subspan(series.size())) {
    series.append(static_cast<double>(row.step), std::invoke(value, row));
  }
}

double sumOfSeconds(std::span<const MetricsRow> rows) {
  double sum = 0;
  for (const MetricsRow& row : rows) sum += row.seconds;
  return sum;
}

QString readLogTails(const QString& run) {
  QStringList parts;
  for (const QFileInfo& log : QDir(run + "/" + run_files::kLogs).entryInfoList(QDir::Files, QDir::Name)) {
    QFile file(log.filePath());
    if (log.size() == 0 || !file.open(QIODevice::ReadOnly)) continue;
    if (log.size() > kLogTailBytes && file.seek(log.size() - kLogTailBytes)) file.readLine();
    parts.append("── " + log.fileName() + "\n" + QString::fromUtf8(file.readAll()).trimmed());
  }
  return parts.join("\n\n");
}

}  // namespace

QString RunSnapshot::throughputTitle() const {
  return recipe.task == Task::kImage ? QObject::tr("Images per second") : QObject::tr("Tokens per second");
}

std::optional<double> RunSnapshot::secondsLeft() const {
  if (!isLive() || !secondsPerStep || status->steps == 0) return std::nullopt;
  return static_cast<double>(std::max<std::int64_t>(status->steps - status->step, 0)) * *secondsPerStep;
}

RunFollower::RunFollower(const QString& path) : reader_(toPath(path)), snapshot_{.path = path} {}

bool RunFollower::refresh() {
  try {
    return read();
  } catch (const std::exception& error) {
    const QString problem = QString::fromUtf8(error.what());
    const bool changed = problem != snapshot_.problem;
    *this = RunFollower(snapshot_.path);
    snapshot_.problem = problem;
    return changed;
  }
}

bool RunFollower::read() {
  // The status comes first: once it says that the run has ended, all that is read after it is complete.
  const RunStatus status = read_status(toPath(snapshot_.path));
  const bool first = !snapshot_.status;
  bool changed = first || to_json(status) != to_json(*snapshot_.status);
  snapshot_.status = status;
  snapshot_.problem.clear();

  const RunReader::Change change = reader_.poll();
  if (change.any) takeMetrics(change);

  const std::vector<Event>& events = reader_.events();
  const bool happened =
      std::ssize(events) != snapshot_.events.size() || (change.any && change.events_kept < events.size());
  if (happened) snapshot_.events = QList<Event>(events.begin(), events.end());
  if (first || happened) snapshot_.recipe = read_run_recipe(toPath(snapshot_.path));
  if (first || happened || ++refreshes_ % kRefreshesPerListing == 0) changed |= readCheckpoints();

  const QString log = readLogTails(snapshot_.path);
  changed |= std::exchange(snapshot_.log, log) != log;
  return changed || change.any;
}

void RunFollower::takeMetrics(const RunReader::Change& change) {
  const std::span train(reader_.train());
  follow(snapshot_.loss, train, change.train_kept, &MetricsRow::loss);
  follow(snapshot_.accuracy, train, change.train_kept, &MetricsRow::accuracy);
  follow(snapshot_.rate, train, change.train_kept, [](const MetricsRow& row) { return row.lr.value_or(kNoValue); });
  follow(snapshot_.throughput, train, change.train_kept,
         [](const MetricsRow& row) { return static_cast<double>(row.tokens) / row.seconds; });
  follow(snapshot_.validationLoss, reader_.validation(), change.validation_kept, &MetricsRow::loss);
  follow(snapshot_.validationAccuracy, reader_.validation(), change.validation_kept, &MetricsRow::accuracy);
  snapshot_.wordErrorRate = reader_.validation().empty() ? std::nullopt : reader_.validation().back().wer;

  snapshot_.tokens = 0;
  for (const MetricsRow& row : train) snapshot_.tokens += static_cast<double>(row.tokens);
  snapshot_.seconds = sumOfSeconds(train);
  const std::span recent = train.last(std::min(train.size(), kRecentSteps));
  snapshot_.secondsPerStep.reset();
  if (!recent.empty()) snapshot_.secondsPerStep = sumOfSeconds(recent) / static_cast<double>(recent.size());
}

bool RunFollower::readCheckpoints() {
  const std::vector<Checkpoint> found = list_checkpoints(toPath(snapshot_.path));
  const bool changed = !std::ranges::equal(found, snapshot_.checkpoints, {}, &Checkpoint::path, &Checkpoint::path);
  snapshot_.checkpoints = QList<Checkpoint>(found.begin(), found.end());
  return changed;
}

}  // namespace trainyard
