#pragma once

#include <cstdint>
#include <functional>

#include "streams.h"

// Runs a CUDA block's threads one after another. Only a thread that has to wait for others gets its own fiber.

namespace sim {

/// `thread` is called once for each thread of the block, whose place is then in `index`.
void run_block(Extent block, Extent& index, const std::function<void()>& thread);

// For the running thread.
void wait_for_block();
/// __shfl_xor_sync: returns the `value` of the lane whose index differs in the bits of `lane_mask`.
std::uint32_t exchange_in_warp(std::uint32_t value, unsigned lane_mask);

}  // namespace sim
