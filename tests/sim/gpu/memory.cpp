#include "memory.h"

#include <fmt/format.h>
#include <sys/mman.h>

#include <cstring>
#include <map>

#include "machine.h"

namespace sim {
namespace {

constexpr std::size_t kSpace = std::size_t{1} << 43;

struct Piece {
  std::size_t bytes = 0;
  int device = 0;
};

using Pieces = std::map<Address, Piece>;

// Never destroyed, since LibTorch's statics free memory when the process ends.
Pieces& mapped = *new Pieces();
Pieces& pinned = *new Pieces();
Address first = 0;
Address unused = 0;

Pieces::const_iterator piece_at(const Pieces& pieces, Address address) {
  auto piece = pieces.upper_bound(address);
  if (piece == pieces.begin()) return pieces.end();
  --piece;
  return address < piece->first + piece->second.bytes ? piece : pieces.end();
}

void* values_of(Address address) { return reinterpret_cast<void*>(address + kSpace); }

}  // namespace

Address reserve_addresses(std::size_t bytes) {
  constexpr std::size_t kAlignment = 2 * kMebibyte;
  const auto guard = lock();
  if (first == 0) {
    void* space = ::mmap(nullptr, 2 * kSpace, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (space == MAP_FAILED) fail("the host has no addresses to spare");
    first = unused = address_of(space);
  }
  // With a gap, so that an access past the end reaches no other allocation.
  const Address begin = (unused / kAlignment + 2) * kAlignment;
  unused = begin + bytes;
  if (unused > first + kSpace) fail("the simulator is out of addresses");
  return begin;
}

void map_memory(Address begin, std::size_t bytes, int device) {
  const auto guard = lock();
  mapped[begin] = {bytes, device};
  if (!machine().has_values) return;
  if (::mprotect(values_of(begin), bytes, PROT_READ | PROT_WRITE) != 0) fail("the host has no room for the values");
  std::memset(values_of(begin), 0xff, bytes);
}

std::size_t unmap_memory(Address begin, std::size_t bytes) {
  const auto guard = lock();
  std::size_t freed = 0;
  for (auto piece = mapped.lower_bound(begin); piece != mapped.end() && piece->first < begin + bytes;) {
    ::madvise(values_of(piece->first), piece->second.bytes, MADV_DONTNEED);
    freed += piece->second.bytes;
    piece = mapped.erase(piece);
  }
  if (freed == 0) fail(fmt::format("{:#x} is freed, but was not allocated", begin));
  return freed;
}

bool is_device_address(Address address) { return first != 0 && address >= first && address < first + kSpace; }

std::optional<int> owner_of(Address begin, std::size_t bytes) {
  const auto guard = lock();
  auto piece = piece_at(mapped, begin);
  if (piece == mapped.end()) return std::nullopt;
  for (Address end = piece->first + piece->second.bytes; end < begin + bytes; end += piece->second.bytes) {
    ++piece;
    if (piece == mapped.end() || piece->first != end) return std::nullopt;
  }
  return piece->second.device;
}

void* values_at(const void* pointer) {
  return is_device_address(address_of(pointer)) ? values_of(address_of(pointer)) : const_cast<void*>(pointer);
}

void pin(void* begin, std::size_t bytes) {
  const auto guard = lock();
  pinned[address_of(begin)] = {bytes};
}

std::size_t unpin(void* begin) {
  const auto guard = lock();
  const auto piece = pinned.extract(address_of(begin));
  if (piece.empty()) fail(fmt::format("{} is unpinned, but was not pinned", begin));
  return piece.mapped().bytes;
}

bool is_pinned(Address address) {
  const auto guard = lock();
  return piece_at(pinned, address) != pinned.end();
}

}  // namespace sim
