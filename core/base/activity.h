#pragma once

#include <atomic>
#include <cstdint>

namespace trainyard {

/// The work counters that a rank sends with its heartbeat, so that the supervisor can tell a hung GPU from a slow step.
struct Activity {
  std::atomic<std::int64_t> progress = 0;  ///< Counts units of work that each take seconds at most.
  std::atomic<int> gpu_sections = 0;       ///< The number of GpuSection objects that exist.

  static Activity& of_process() {
    static Activity activity;
    return activity;
  }
};

inline void record_progress() { ++Activity::of_process().progress; }

/// Marks a scope in which this process waits on its GPU. If no rank makes progress for a long time within such a scope,
/// the supervisor treats the GPUs as hung.
class GpuSection {
 public:
  explicit GpuSection(bool on_gpu) : count_(on_gpu ? 1 : 0) { Activity::of_process().gpu_sections += count_; }
  GpuSection(const GpuSection&) = delete;
  GpuSection& operator=(const GpuSection&) = delete;
  ~GpuSection() { Activity::of_process().gpu_sections -= count_; }

 private:
  int count_;
};

}  // namespace trainyard
