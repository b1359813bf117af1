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

/// The data loader: yields one rank's steps from `start` on, prefetched and packed on a background thread.
class StepStream {
 public:
  StepStream(Dataset dataset, SampleOrder order, Position start, PackingLimits limits, int rank);
  StepStream(const StepStream&) = delete;
  StepStream& operator=(const StepStream&) = delete;
  ~StepStream();

  /// Returns nothing after the last step. An exception on the background thread is rethrown here.
  std::optional<Step> next();

 private:
  struct Worker;
  std::unique_ptr<Worker> worker_;
};

}  // namespace trainyard
