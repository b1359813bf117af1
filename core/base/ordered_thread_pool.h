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

/// Runs tasks on all usable cores, and passes their results to `consume` on the caller's thread, in the order in which
/// the tasks were added. Only a few tasks are in flight at once, so memory use stays bounded.
template <typename Result>
class OrderedThreadPool {
 public:
  explicit OrderedThreadPool(std::function<void(Result)> consume) : consume_(std::move(consume)) {}

  /// Rethrows an exception from an earlier task or from `consume`.
  void add(std::packaged_task<Result()> task) {
    results_.push_back(task.get_future());
    {
      const std::scoped_lock lock(mutex_);
      waiting_.push_back(std::move(task));
    }
    added_.notify_one();
    if (workers_.size() < cores_) workers_.emplace_back([this](const std::stop_token& stop) { worker_loop(stop); });
    if (results_.size() > 2 * cores_ + 2) consume_oldest();
  }

  void finish() {
    while (!results_.empty()) consume_oldest();
  }

 private:
  void consume_oldest() {
    std::future<Result> oldest = std::move(results_.front());
    results_.pop_front();
    consume_(oldest.get());
  }

  void worker_loop(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (added_.wait(lock, stop, [&] { return !waiting_.empty(); }) && !stop.stop_requested()) {
      std::packaged_task<Result()> task = std::move(waiting_.front());
      waiting_.pop_front();
      lock.unlock();
      task();
      lock.lock();
    }
  }

  std::function<void(Result)> consume_;
  std::size_t cores_ = usable_cores();
  std::deque<std::future<Result>> results_;
  std::mutex mutex_;
  std::condition_variable_any added_;
  std::deque<std::packaged_task<Result()>> waiting_;
  std::vector<std::jthread> workers_;  // Last, so that they are joined before the rest is destroyed.
};

}  // namespace trainyard
