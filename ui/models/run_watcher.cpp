#include "ui/models/run_watcher.h"

#include <QDeadlineTimer>
#include <QElapsedTimer>
#include <algorithm>
#include <map>

#include "run/known_runs.h"
#include "ui/support/background.h"

namespace trainyard {
namespace {

constexpr qint64 kTickMilliseconds = 200;
constexpr qint64 kListingMilliseconds = 1000;
/// An ended run changes only when it is resumed, which the list shows, or when its files are edited.
constexpr qint64 kIdleMilliseconds = 3000;
constexpr qint64 kFullListingMilliseconds = 30'000;
/// Sleeping this many times as long as a read took limits a live run to about 2% of a core, however long it is.
constexpr qint64 kSleepPerWork = 50;

RunStatus statusOrFailure(const QString& run) {
  try {
    return read_status(toPath(run));
  } catch (const std::exception& error) {
    return {.state = RunState::kFailed, .error = error.what()};
  }
}

QString parentOrNone(const QString& run) {
  try {
    return readParent(run);
  } catch (const std::exception&) {
    return {};
  }
}

bool sameSummary(const RunSummary& a, const RunSummary& b) {
  return a.path == b.path && a.status.state == b.status.state && a.status.step == b.status.step &&
         a.status.steps == b.status.steps;
}

}  // namespace

/// Lives on the watcher's thread.
class RunWatcher::Reader : public QObject {
 public:
  explicit Reader(RunWatcher* watcher) : watcher_(watcher) {}

  void follow(const QStringList& paths) {
    paths_ = paths;
    listMayDiffer_ = true;
    std::erase_if(followed_, [&](const auto& entry) { return !paths.contains(entry.first); });
    // The window may have dropped a snapshot that it now needs again.
    for (const auto& [path, one] : followed_) publish(one.follower.snapshot());
    readRuns();
  }

  void refresh() {
    fullListingDue_ = listingDue_ = QDeadlineTimer(0);
    if (const auto first = followed_.find(paths_.value(0)); first != followed_.end()) read(first->second, true);
    tick();
  }

 protected:
  void timerEvent(QTimerEvent*) override { tick(); }

 private:
  struct Followed {
    RunFollower follower;
    QDeadlineTimer due{0};
    QDeadlineTimer rereadAllDue{0};
  };

  void tick() {
    if (listingDue_.hasExpired()) list();
    readRuns();
  }

  void readRuns() {
    for (const QString& path : std::as_const(paths_)) {
      const bool isNew = !followed_.contains(path);
      Followed& one = followed_.try_emplace(path, Followed{RunFollower(path)}).first->second;
      if (one.due.hasExpired()) read(one, path == paths_.first() && one.rereadAllDue.hasExpired());
      if (!isNew) continue;
      // A first read can be slow, so handle the window's requests before the next one.
      QMetaObject::invokeMethod(this, [this] { readRuns(); }, Qt::QueuedConnection);
      break;
    }
    publishList();
  }

  void read(Followed& one, bool rereadAll) {
    const RunSnapshot& run = one.follower.snapshot();
    const bool isFirst = !run.status;
    QElapsedTimer work;
    work.start();
    const bool changed = one.follower.refresh(rereadAll);
    if (changed) publish(run);
    listMayDiffer_ |= changed;
    const qint64 rest = isFirst ? 0 : std::min(work.elapsed() * kSleepPerWork, kIdleMilliseconds);
    one.due.setRemainingTime(run.status && isActive(run.status->state) ? rest : kIdleMilliseconds);
    if (rereadAll) one.rereadAllDue.setRemainingTime(kIdleMilliseconds - kTickMilliseconds);

    const auto entry = std::ranges::find(known_, run.path, &RunSummary::path);
    if (entry != known_.end() && run.status) entry->status = *run.status;
  }

  void list() {
    listingDue_.setRemainingTime(kListingMilliseconds);
    const auto stamp = known_runs_stamp();
    const bool isFull = std::exchange(stamp_, stamp) != stamp || fullListingDue_.hasExpired();
    if (isFull) {
      fullListingDue_.setRemainingTime(kFullListingMilliseconds);
      listMayDiffer_ = true;
      known_.clear();
      for (const auto& run : known_runs())
        known_.append({.path = fromPath(run), .parent = parentOrNone(fromPath(run))});
    }
    for (RunSummary& run : known_) {
      if (!isFull && !isActive(run.status.state)) continue;
      run.status = statusOrFailure(run.path);
      listMayDiffer_ = true;
      const auto one = followed_.find(run.path);
      if (one != followed_.end() && !one->second.follower.snapshot().isIn(run.status.state)) one->second.due = {};
    }
  }

  void publish(const RunSnapshot& snapshot) {
    QMetaObject::invokeMethod(watcher_, [watcher = watcher_, run = snapshot] {
      if (watcher->followed_.contains(run.path)) emit watcher->updated(run);
    });
  }

  void publishList() {
    if (!std::exchange(listMayDiffer_, false)) return;
    QList<RunSummary> runs = known_;
    if (const auto first = followed_.find(paths_.value(0)); first != followed_.end()) {
      const RunSnapshot& run = first->second.follower.snapshot();
      if (run.status && std::ranges::count(std::as_const(known_), run.path, &RunSummary::path) == 0)
        runs.prepend({run.path, *run.status});
    }
    if (listed_ && std::ranges::equal(std::as_const(runs), std::as_const(*listed_), sameSummary)) return;
    listed_ = QList<RunSummary>(runs.cbegin(), runs.cend());  // A deep copy, so that status updates do not detach.
    QMetaObject::invokeMethod(watcher_, [watcher = watcher_, runs = *listed_] { emit watcher->listed(runs); });
  }

  RunWatcher* watcher_;
  QStringList paths_;
  std::map<QString, Followed> followed_;
  QList<RunSummary> known_;
  std::optional<QList<RunSummary>> listed_;
  /// Whether the list may differ from `listed_`. Comparing a long list at every tick would waste CPU time.
  bool listMayDiffer_ = true;
  std::filesystem::file_time_type stamp_;
  QDeadlineTimer listingDue_{0};
  QDeadlineTimer fullListingDue_{0};
};

RunWatcher::RunWatcher(QObject* parent) : QObject(parent), reader_(new Reader(this)) {
  reader_->moveToThread(&thread_);
  connect(&thread_, &QThread::started, reader_, [reader = reader_] { reader->startTimer(kTickMilliseconds); });
  connect(&thread_, &QThread::finished, reader_, &QObject::deleteLater);
  thread_.start();
  refresh();
}

RunWatcher::~RunWatcher() {
  thread_.quit();
  thread_.wait();
}

void RunWatcher::follow(const QStringList& paths) {
  followed_ = paths;
  QMetaObject::invokeMethod(reader_, [reader = reader_, paths] { reader->follow(paths); });
}

void RunWatcher::refresh() {
  QMetaObject::invokeMethod(reader_, [reader = reader_] { reader->refresh(); });
}

}  // namespace trainyard
