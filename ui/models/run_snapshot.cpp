#include "ui/models/run_snapshot.h"

#include <QDir>
#include <QFile>
#include <algorithm>

#include "run/checkpoints/publish.h"
#include "ui/models/checkpoint_rows.h"
#include "ui/support/background.h"

namespace trainyard {
namespace {

constexpr qint64 kLogTailBytes = 32'000;
constexpr qsizetype kRecentSteps = 50;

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

std::optional<double> RunSnapshot::secondsLeft() const {
  const QList<double>& seconds = history.train.along(Axis::kTime);
  if (!isLive() || seconds.isEmpty() || status->steps == 0) return std::nullopt;
  const qsizetype recent = std::min(seconds.size(), kRecentSteps);
  const double pace = (seconds.last() - seconds.value(seconds.size() - 1 - recent, 0)) / static_cast<double>(recent);
  return static_cast<double>(std::max<std::int64_t>(status->steps - status->step, 0)) * pace;
}

RunFollower::RunFollower(const QString& path)
    : eventsTail_(toPath(path) / run_files::kEvents), metricsTail_(toPath(path)), snapshot_{.path = path} {}

bool RunFollower::refresh(bool rereadAll) {
  QStringList problems;
  // One damaged file must not hide the others.
  const auto attempt = [&](bool (RunFollower::*read)()) {
    try {
      return (this->*read)();
    } catch (const std::exception& error) {
      problems.append(QString::fromUtf8(error.what()));
      return false;
    }
  };
  const bool first = !snapshot_.status;
  // Read the status first: once it says that the run has ended, every file read afterwards is complete.
  bool changed = attempt(&RunFollower::readStatus);
  if (!problems.isEmpty()) {
    changed = snapshot_.problem != problems.first();
    *this = RunFollower(snapshot_.path);
    snapshot_.problem = problems.first();
    return changed;
  }
  const bool hasNewEvents = attempt(&RunFollower::readEvents);
  changed |= attempt(&RunFollower::readMetrics) || hasNewEvents;
  if (first || hasNewEvents || rereadAll) {
    changed |= attempt(&RunFollower::readCheckpoints);
    changed |= readRecipe();
  }
  changed |= attempt(&RunFollower::readSaving);
  const QString log = readLogTails(snapshot_.path);
  changed |= std::exchange(snapshot_.log, log) != log;

  if (!recipeProblem_.isEmpty()) problems.prepend(recipeProblem_);
  if (const std::int64_t lines = metricsTail_.damaged_lines(); lines > 0) {
    problems.append(
        QObject::tr("Damaged lines in %1, omitted from the charts: %2.").arg(run_files::kMetrics).arg(lines));
  }
  return std::exchange(snapshot_.problem, problems.join('\n')) != problems.join('\n') || changed;
}

bool RunFollower::readStatus() {
  const RunStatus status = read_status(toPath(snapshot_.path));
  const std::optional<RunStatus> before = std::exchange(snapshot_.status, status);
  return !before || to_json(*before) != to_json(status);
}

bool RunFollower::readEvents() {
  const std::size_t before = events_.size();
  const std::size_t kept = read_new_events(eventsTail_, events_);
  if (kept == before && events_.size() == before) return false;
  snapshot_.events = QList<Event>(events_.begin(), events_.end());
  return true;
}

bool RunFollower::readMetrics() {
  History& history = snapshot_.history;
  if (!metricsTail_.read([&] { history = {}; }, [&](const MetricsRow& row) { history.add(row); })) return false;
  history.summarize();
  return true;
}

bool RunFollower::readRecipe() {
  recipeProblem_.clear();
  try {
    const Recipe recipe = read_run_recipe(toPath(snapshot_.path));
    return run_recipe_text(std::exchange(snapshot_.recipe, recipe)) != run_recipe_text(recipe);
  } catch (const std::exception& error) {
    recipeProblem_ = QString::fromUtf8(error.what());
    return false;
  }
}

bool RunFollower::readCheckpoints() {
  const std::vector<Checkpoint> found = list_checkpoints(toPath(snapshot_.path));
  QList<Checkpoint> checkpoints(found.begin(), found.end());
  if (sameCheckpoints(checkpoints, snapshot_.checkpoints)) return false;
  snapshot_.checkpoints = std::move(checkpoints);
  return true;
}

bool RunFollower::readSaving() {
  QString saving;
  const std::optional<std::int64_t> written = snapshot_.isLive() ? draft_bytes(toPath(snapshot_.path)) : std::nullopt;
  if (written) {
    // All checkpoints of a run have the same size.
    const std::int64_t total = snapshot_.checkpoints.isEmpty() ? 0 : snapshot_.checkpoints.constLast().bytes();
    saving = QString::fromStdString(savingTime_.describe(
        {QObject::tr("Saving").toStdString(), *written, total > 0 ? std::max(total, *written) : 0, true}));
  } else {
    savingTime_ = {};
  }
  return std::exchange(snapshot_.saving, saving) != saving;
}

QString readParent(const QString& run) {
  JsonLinesTail tail(toPath(run) / run_files::kEvents);
  // Only inherited "answered" and "changed" events can precede the "branched" event.
  for (auto lines = tail.read(); !lines.values.empty(); lines = tail.read()) {
    for (const Json& event : lines.values) {
      const Json type = event.value("event", Json());
      const Json parent = event.value("parent", Json());
      if (type == "branched" && parent.is_string()) return QString::fromStdString(parent);
      if (type != "answered" && type != "changed") return {};
    }
  }
  return {};
}

}  // namespace trainyard
