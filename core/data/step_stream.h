#pragma once

#include <memory>
#include <optional>

#include "data/order.h"
#include "data/packing.h"

namespace trainyard {

struct Step {
  StepSamples samples;
  PackedStep packed;
};

/// One rank's steps from `start` on, packed a few ahead on another thread.
class StepStream {
 public:
  StepStream(Dataset dataset, SampleOrder order, Position start, PackingLimits limits, int rank);
  StepStream(const StepStream&) = delete;
  StepStream& operator=(const StepStream&) = delete;
  ~StepStream();

  /// Empty after the last step. A failure on the other thread is thrown here, never taken for the end.
  std::optional<Step> next();

 private:
  struct Worker;
  std::unique_ptr<Worker> worker_;
};

}  // namespace trainyard
