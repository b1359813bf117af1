#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

// A GPU's addresses can never be read or written by the host. Their values lie at a fixed distance from them.

namespace sim {

using Address = std::uintptr_t;

inline Address address_of(const void* pointer) { return reinterpret_cast<Address>(pointer); }

/// Addresses with no memory behind them yet. None is ever given out twice.
Address reserve_addresses(std::size_t bytes);
/// Puts memory behind them, which reads as NaN until it is written.
void map_memory(Address begin, std::size_t bytes, int device);
/// Takes away the pieces that begin in the range, or the one at `begin`. Returns their size.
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
