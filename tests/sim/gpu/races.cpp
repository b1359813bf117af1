#include "races.h"

#include <fmt/format.h>
#include <sys/mman.h>

#include <algorithm>
#include <csignal>
#include <map>

#include "machine.h"

namespace sim {
namespace {

constexpr Address kPage = 4096;

struct Use {
  std::size_t stream = 0;
  std::uint64_t tick = 0;
  std::string_view what;
  bool writes = false;

  [[nodiscard]] bool is_done_by(const VectorClock& clock) const { return clock.at(stream) >= tick; }
};

/// A range with the same history throughout: its last write, and each stream's last read since then.
struct Range {
  Address end = 0;
  std::vector<Use> uses;
};

struct Guard {
  Address begin = 0;
  Address end = 0;
  Use use;
};

auto& history = *new std::map<Address, Range>();
auto& guards = *new std::vector<Guard>();
struct sigaction earlier_handler;

/// Returns the first range that begins at `address` or later, having cut one that spans it.
auto split_at(Address address) {
  const auto next = history.lower_bound(address);
  if (next == history.begin() || std::prev(next)->second.end <= address) return next;
  Range& before = std::prev(next)->second;
  const auto after = history.emplace_hint(next, address, before);
  before.end = address;
  return after;
}

void protect(Address begin, Address end, int allowed) {
  const Address page = begin / kPage * kPage;
  ::mprotect(reinterpret_cast<void*>(page), end - page, allowed);
}

void raise_guards(Address begin, Address end) {
  // Writes last, since they forbid more.
  for (const bool writes : {false, true}) {
    for (const Guard& guard : guards) {
      if (guard.use.writes != writes || guard.begin >= end + kPage || begin >= guard.end + kPage) continue;
      protect(guard.begin, guard.end, writes ? PROT_NONE : PROT_READ);
    }
  }
}

void on_segmentation_fault(int /*signal*/, siginfo_t* info, void* /*context*/) {
  const Address address = address_of(info->si_addr);
  if (is_device_address(address)) fail("the host read or wrote device memory");
  const auto locked = lock();
  for (const Guard& guard : guards) {
    if (address < guard.begin || address >= guard.end) continue;
    fail(fmt::format("race: the host uses pinned memory that {} on stream {} {}, and has not waited for it",
                     guard.use.what, guard.use.stream, guard.use.writes ? "writes" : "reads"));
  }
  if (is_pinned(address)) {
    // It only shares a page with a guarded range.
    protect(address, address + 1, PROT_READ | PROT_WRITE);
  } else {
    ::sigaction(SIGSEGV, &earlier_handler, nullptr);
  }
}

void watch_host() {
  static const int kInstalled = [] {
    struct sigaction action{};
    action.sa_sigaction = on_segmentation_fault;
    action.sa_flags = SA_SIGINFO;
    return ::sigaction(SIGSEGV, &action, &earlier_handler);
  }();
  if (kInstalled != 0) fail("the simulator cannot watch the host's accesses");
}

[[noreturn]] void fail_as_race(const std::string& later, const Use& earlier) {
  fail(fmt::format("race: {} what {} on stream {} {}, and no event orders the two", later, earlier.what, earlier.stream,
                   earlier.writes ? "writes" : "reads"));
}

}  // namespace

bool VectorClock::covers(const VectorClock& other) const {
  for (std::size_t stream = 0; stream < other.ticks_.size(); ++stream) {
    if (at(stream) < other.ticks_[stream]) return false;
  }
  return true;
}

void VectorClock::tick(std::size_t stream) {
  ticks_.resize(std::max(ticks_.size(), stream + 1));
  ++ticks_[stream];
}

void VectorClock::join(const VectorClock& other) {
  ticks_.resize(std::max(ticks_.size(), other.ticks_.size()));
  for (std::size_t stream = 0; stream < ticks_.size(); ++stream) {
    ticks_[stream] = std::max(ticks_[stream], other.at(stream));
  }
}

void note_access(const Access& access, std::size_t stream, const VectorClock& clock, std::string_view what) {
  watch_host();
  const Use use{stream, clock.at(stream), what, access.writes};
  const Address begin = address_of(access.begin);
  const Address end = begin + access.bytes;
  const auto last = split_at(end);
  Address covered = begin;
  for (auto range = split_at(begin); range != last; covered = range++->second.end) {
    if (covered < range->first) history.emplace_hint(range, covered, Range{range->first, {use}});
    std::vector<Use>& uses = range->second.uses;
    for (const Use& earlier : uses) {
      if ((!use.writes && !earlier.writes) || earlier.is_done_by(clock)) continue;
      fail_as_race(fmt::format("{} on stream {} {}", what, stream, use.writes ? "writes" : "reads"), earlier);
    }
    std::erase_if(uses, [&](const Use& earlier) { return !earlier.writes && earlier.stream == stream; });
    uses.push_back(use);
  }
  if (covered < end) history.emplace_hint(last, covered, Range{end, {use}});
  if (use.writes) history.emplace_hint(history.erase(history.find(begin), last), begin, Range{end, {use}});

  if (is_device_address(begin)) return;
  guards.push_back({begin, end, use});
  raise_guards(begin, end);
}

void require_idle(Address begin, std::size_t bytes, const VectorClock& host, std::string_view what) {
  const auto last = split_at(begin + bytes);
  for (auto range = split_at(begin); range != last; range = history.erase(range)) {
    for (const Use& use : range->second.uses) {
      if (!use.is_done_by(host)) fail_as_race(fmt::format("the host {}", what), use);
    }
  }
}

void note_host_wait(const VectorClock& host) {
  const auto done = std::ranges::partition(guards, [&](const Guard& guard) { return !guard.use.is_done_by(host); });
  const std::vector<Guard> lifted(done.begin(), done.end());
  guards.erase(done.begin(), done.end());
  for (const Guard& guard : lifted) protect(guard.begin, guard.end, PROT_READ | PROT_WRITE);
  for (const Guard& guard : lifted) raise_guards(guard.begin, guard.end);
}

void forget_accesses() { history.clear(); }

void with_pinned_access(const void* begin, std::size_t bytes, const std::function<void()>& work) {
  const Address first = address_of(begin);
  protect(first, first + bytes, PROT_READ | PROT_WRITE);
  work();
  raise_guards(first, first + bytes);
}

}  // namespace sim
