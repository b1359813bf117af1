#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <thread>
#include <vector>

#include "base/system.h"

namespace trainyard {

/// Does work on every usable core, and hands the results to `take` on the caller's thread in the order in which the
/// work was given. Only a few are under way at once, so memory does not grow with the work.
template <typename Result>
class InOrder {
 public:
  explicit InOrder(std::function<void(Result)> take) : take_(std::move(take)) {}

  /// Throws what an earlier work or `take` throws.
  void add(std::packaged_task<Result()> work) {
    results_.push_back(work.get_future());
    {
      const std::scoped_lock lock(mutex_);
      waiting_.push_back(std::move(work));
    }
    added_.notify_one();
    if (workers_.size() < cores_) workers_.emplace_back([this](const std::stop_token& stop) { serve(stop); });
    if (results_.size() > 2 * cores_ + 2) take_oldest();
  }

  void finish() {
    while (!results_.empty()) take_oldest();
  }

 private:
  void take_oldest() {
    std::future<Result> oldest = std::move(results_.front());
    results_.pop_front();
    take_(oldest.get());
  }

  void serve(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (added_.wait(lock, stop, [&] { return !waiting_.empty(); }) && !stop.stop_requested()) {
      std::packaged_task<Result()> work = std::move(waiting_.front());
      waiting_.pop_front();
      lock.unlock();
      work();
      lock.lock();
    }
  }

  std::function<void(Result)> take_;
  std::size_t cores_ = usable_cores();
  std::deque<std::future<Result>> results_;
  std::mutex mutex_;
  std::condition_variable_any added_;
  std::deque<std::packaged_task<Result()>> waiting_;
  std::vector<std::jthread> workers_;  // Last, so that they are joined before the rest is destroyed.
};

}  // namespace trainyard
