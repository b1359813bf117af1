#pragma once

#include "base/activity.h"
#include "base/stopwatch.h"
#include "device/device.h"
#include "device/memory.h"
#include "metrics/metrics.h"

namespace trainyard {

/// Measures one training step's time and peak memory. While it lives, the supervisor watches the GPU for a hang.
class StepTimer {
 public:
  explicit StepTimer(at::Device device) : device_(device), section_(backend_of(device).is_gpu) {}

  void finish(MetricsRow& row) const {
    // Only the compute stream: the all-gather of the updated weights overlaps with the next step's first blocks.
    synchronize_compute(device_);
    row.seconds = seconds_since(start_);
    row.set("peak_bytes", static_cast<double>(peak_bytes(device_)));
  }

 private:
  at::Device device_;
  Clock::time_point start_ = Clock::now();
  GpuSection section_;
};

}  // namespace trainyard
