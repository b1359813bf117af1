#pragma once

#include <cstdint>
#include <functional>

#include "streams.h"

// Runs the threads of a CUDA block in turn. Only a thread that has to wait for others gets a fiber to itself.

namespace sim {

/// `thread` is called once for each thread of the block, whose place is then in `index`.
void run_block(Extent block, Extent& index, const std::function<void()>& thread);

// For the running thread.
void wait_for_block();
/// Gives `value` to the warp, and takes that of the lane whose number differs in the bits of `lane_mask`.
std::uint32_t exchange_in_warp(std::uint32_t value, unsigned lane_mask);

}  // namespace sim
