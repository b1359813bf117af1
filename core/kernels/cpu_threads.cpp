#include "kernels/cpu_threads.h"

#include <ATen/Parallel.h>
#include <c10/util/Exception.h>
#include <torch/csrc/stable/c/shim.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <vector>

namespace trainyard {
namespace {

using Index = std::int64_t;

class SharedWork {
 public:
  SharedWork(Index items, Index threads, Index run, c10::function_ref<void(Index, Index)> work)
      : shares_(threads), run_(run), work_(work) {
    for (Index thread = 0; thread < threads; ++thread) {
      shares_[thread].next = items * thread / threads;
      shares_[thread].end = items * (thread + 1) / threads;
    }
  }

  void run() {
    const ParallelFunc call = [](Index thread, Index, void* self) { static_cast<SharedWork*>(self)->join(thread); };
    TORCH_CHECK(torch_parallel_for(0, std::ssize(shares_), 1, call, this) == AOTI_TORCH_SUCCESS);
    if (error_) std::rethrow_exception(error_);
  }

 private:
  struct alignas(64) Share {
    std::atomic<Index> next;
    Index end;
  };

  void join(Index thread) try {
    for (std::size_t i = 0; i < shares_.size(); ++i) {
      Share& share = shares_[(thread + i) % shares_.size()];
      while (share.next.load(std::memory_order_relaxed) < share.end) {
        const Index first = share.next.fetch_add(run_);
        if (first < share.end) work_(first, std::min(share.end, first + run_));
      }
    }
  } catch (...) {
    // LibTorch's C interface would reduce an exception, such as that of a failed allocation, to a status code.
    std::call_once(failed_, [&] { error_ = std::current_exception(); });
  }

  std::vector<Share> shares_;
  Index run_;
  c10::function_ref<void(Index, Index)> work_;
  std::once_flag failed_;
  std::exception_ptr error_;
};

}  // namespace

Index useful_threads(Index elements) {
  constexpr Index kMinElementsPerThread = 1 << 14;
  if (at::in_parallel_region()) return 1;
  return std::clamp<Index>(elements / kMinElementsPerThread, 1, at::get_num_threads());
}

void for_each_run(Index items, Index elements_per_item, c10::function_ref<void(Index, Index)> work) {
  constexpr Index kRunsPerThread = 16;
  constexpr Index kMaxElementsPerRun = 1 << 18;
  const Index threads = std::min(items, useful_threads(items * elements_per_item));
  if (threads <= 1) {
    work(0, items);
    return;
  }
  const Index run = std::min(items / (threads * kRunsPerThread), kMaxElementsPerRun / elements_per_item);
  SharedWork(items, threads, std::max<Index>(1, run), work).run();
}

}  // namespace trainyard
