#pragma once

#include <atomic>
#include <cstdint>

namespace trainyard {

/// What a rank's heartbeat tells of its work, so that a GPU that hangs can be told from a step that is slow.
struct Activity {
  std::atomic<std::int64_t> progress = 0;  ///< Counts pieces of work, each of which takes seconds at most.
  std::atomic<int> gpu_sections = 0;

  static Activity& of_process() {
    static Activity activity;
    return activity;
  }
};

inline void note_progress() { ++Activity::of_process().progress; }

/// While one lives, this process depends on its GPU, and some rank must keep making progress.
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
