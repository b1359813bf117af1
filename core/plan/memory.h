#pragma once

#include <cstdint>
#include <vector>

#include "plan/residence.h"

namespace trainyard {

struct MemoryForecast {
  MemoryEstimate peak;
  std::int64_t working_bytes = 0;  ///< The peak of all that is not a chunk.
};

/// Follows the action list of a step whose micro-batches have these sizes, and counts the tensors that are alive.
MemoryForecast estimate_memory(const Plan& plan, const Residence& residence, const std::vector<Load>& loads);

/// The most tokens whose logits the fused loss holds at a time.
std::int64_t logits_chunk_rows(std::int64_t vocabulary, DeviceType device);

/// A fifth is left for the allocator's waste and the libraries' own memory.
inline std::int64_t comfortable_bytes(const Plan& plan) { return plan.device_bytes / 5 * 4; }

}  // namespace trainyard
