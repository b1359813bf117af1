#include "ui/models/run_watcher.h"

#include <algorithm>

#include "run/known_runs.h"
#include "ui/models/background.h"

namespace trainyard {
namespace {

constexpr int kTickMilliseconds = 200;
constexpr int kTicksPerListing = 5;

RunStatus statusOrFailure(const std::filesystem::path& run) {
  try {
    return read_status(run);
  } catch (const std::exception& error) {
    return {.state = RunState::kFailed, .error = error.what()};
  }
}

bool sameSummary(const RunSummary& a, const RunSummary& b) {
  return a.path == b.path && to_json(a.status) == to_json(b.status);
}

}  // namespace

/// Lives on the watcher's thread.
class RunWatcher::Reader : public QObject {
 public:
  explicit Reader(RunWatcher* watcher) : watcher_(watcher) {}

  void follow(const QString& path) {
    follower_.reset();
    if (!path.isEmpty()) follower_.emplace(path);
    read(true);
  }

  void read(bool withList) {
    if (follower_ && follower_->refresh()) {
      QMetaObject::invokeMethod(watcher_, [watcher = watcher_, run = follower_->snapshot()] {
        if (run.path == watcher->followed_) emit watcher->updated(run);
      });
    }
    if (withList) {
      known_.clear();
      for (const auto& run : known_runs()) known_.append({fromPath(run), statusOrFailure(run)});
    }
    list();
  }

 protected:
  void timerEvent(QTimerEvent*) override { read(++ticks_ % kTicksPerListing == 0); }

 private:
  void list() {
    QList<RunSummary> runs = known_;
    if (follower_ && follower_->snapshot().status) {
      const RunSnapshot& run = follower_->snapshot();
      auto entry = std::ranges::find(runs, run.path, &RunSummary::path);
      if (entry == runs.end()) entry = runs.insert(runs.begin(), {run.path});
      entry->status = *run.status;
    }
    if (listed_ && std::ranges::equal(runs, *listed_, sameSummary)) return;
    listed_ = runs;
    QMetaObject::invokeMethod(watcher_, [watcher = watcher_, runs] { emit watcher->listed(runs); });
  }

  RunWatcher* watcher_;
  std::optional<RunFollower> follower_;
  QList<RunSummary> known_;
  std::optional<QList<RunSummary>> listed_;
  unsigned ticks_ = 0;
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

void RunWatcher::follow(const QString& path) {
  followed_ = path;
  QMetaObject::invokeMethod(reader_, [reader = reader_, path] { reader->follow(path); });
}

void RunWatcher::refresh() {
  QMetaObject::invokeMethod(reader_, [reader = reader_] { reader->read(true); });
}

}  // namespace trainyard
