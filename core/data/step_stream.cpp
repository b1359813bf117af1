#include "data/step_stream.h"

#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <thread>

namespace trainyard {

struct StepStream::Worker {
  static constexpr std::size_t kPrefetchSteps = 3;

  /// Blocks while the queue is full. Returns false if the stream is being destroyed.
  bool offer(Step step, const std::stop_token& stop) {
    std::unique_lock lock(mutex);
    if (!changed.wait(lock, stop, [&] { return ready.size() < kPrefetchSteps; })) return false;
    ready.push_back(std::move(step));
    changed.notify_all();
    return true;
  }

  void end(std::exception_ptr reason) {
    const std::scoped_lock lock(mutex);
    failure = std::move(reason);
    ended = true;
    changed.notify_all();
  }

  std::mutex mutex;
  std::condition_variable_any changed;
  std::deque<Step> ready;
  bool ended = false;
  std::exception_ptr failure;
  std::jthread thread;  // Last, so that it is joined before the rest is destroyed.
};

StepStream::StepStream(Dataset dataset, SampleOrder order, Position start, PackingLimits limits, int rank)
    : worker_(std::make_unique<Worker>()) {
  worker_->thread = std::jthread([worker = worker_.get(), dataset = std::move(dataset), order = std::move(order), start,
                                  limits, rank](const std::stop_token& stop) {
    try {
      for (auto samples = order.next(start); samples; samples = order.next(samples->after)) {
        if (!worker->offer({*samples, pack_step(dataset, samples->indices, limits, rank)}, stop)) break;
      }
      worker->end(nullptr);
    } catch (...) {
      worker->end(std::current_exception());
    }
  });
}

StepStream::~StepStream() = default;

std::optional<Step> StepStream::next() {
  std::unique_lock lock(worker_->mutex);
  worker_->changed.wait(lock, [&] { return !worker_->ready.empty() || worker_->ended; });
  if (worker_->ready.empty()) {
    if (worker_->failure) std::rethrow_exception(worker_->failure);
    return std::nullopt;
  }
  Step step = std::move(worker_->ready.front());
  worker_->ready.pop_front();
  worker_->changed.notify_all();
  return step;
}

}  // namespace trainyard
