#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

// Simulated GPU memory. The host can never access a device address; the values are stored at a fixed offset from it.

namespace sim {

using Address = std::uintptr_t;

inline Address address_of(const void* pointer) { return reinterpret_cast<Address>(pointer); }

/// Reserves unmapped addresses. No address is ever reused.
Address reserve_addresses(std::size_t bytes);
/// Maps memory at reserved addresses. It reads as NaN until it is written.
void map_memory(Address begin, std::size_t bytes, int device);
/// Unmaps the blocks that begin in the range, or the one at `begin`. Returns their size.
std::size_t unmap_memory(Address begin, std::size_t bytes = 1);

bool is_device_address(Address address);
/// The GPU whose memory holds the whole range, if one does.
std::optional<int> owner_of(Address begin, std::size_t bytes);

/// Where the simulator reads and writes what `pointer` points to. A pointer to the host's memory stays as it is.
void* values_at(const void* pointer);

void pin(void* begin, std::size_t bytes);
/// Returns the size that was pinned.
std::size_t unpin(void* begin);
bool is_pinned(Address address);

}  // namespace sim
