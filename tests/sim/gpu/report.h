#pragma once

#include <cstdint>
#include <string_view>

// What a process did on the simulator's clocks. It is written to the simulation's folder when the process ends.

namespace sim {

enum class Resource : std::uint8_t { kCompute, kLink, kToDevice, kToHost };

void note_busy(Resource resource, std::string_view what, double start, double end);

/// The host has waited for a stream, an event or the device.
void note_sync();

/// Of one rank, in one direction.
void note_link_bytes(double start, double bytes);

}  // namespace sim
