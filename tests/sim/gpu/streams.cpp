#include "streams.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

namespace sim {
namespace {

constexpr double kHostSecondsPerLaunch = 5e-6;
constexpr double kShortestKernel = 2e-6;

auto& default_streams = *new std::map<int, Stream>();
auto& used_streams = *new std::vector<Stream*>();
Moment& host = *new Moment();
thread_local Operator* open_operator = nullptr;

void check_place(const Access& access, const Stream& stream, std::string_view what) {
  const Address begin = address_of(access.begin);
  if (is_pinned(begin)) return;
  const std::optional<int> owner = owner_of(begin, access.bytes);
  if (!owner) fail(fmt::format("{} uses {} bytes at {:#x}, which are no GPU's memory", what, access.bytes, begin));
  if (*owner != stream.device) {
    fail(fmt::format("wrong device: {} runs on GPU {}, and uses memory of GPU {}", what, stream.device, *owner));
  }
}

}  // namespace

void Moment::join(const Moment& other) {
  clock.join(other.clock);
  seconds = std::max(seconds, other.seconds);
}

Stream& stream_of(void* handle) {
  if (handle != nullptr) return *static_cast<Stream*>(handle);
  const auto guard = lock();
  use_device(current_device());
  return default_streams.try_emplace(current_device(), Stream{.device = current_device()}).first->second;
}

double next_start(const Stream& stream) {
  const auto guard = lock();
  return std::max(stream.now.seconds, host.seconds);
}

void enqueue(Stream& stream, const Work& work) {
  const auto guard = lock();
  if (!stream.number) {
    stream.number = used_streams.size();
    used_streams.push_back(&stream);
  }
  stream.now.join(host);
  stream.now.clock.tick(*stream.number);
  for (const Access& access : work.accesses) {
    if (access.bytes == 0) continue;
    check_place(access, stream, work.what);
    note_access(access, *stream.number, stream.now.clock, work.what);
  }
  const double start = std::max(stream.now.seconds, work.not_before);
  stream.now.seconds = start + work.seconds;
  if (work.seconds == 0) return;
  host.seconds += kHostSecondsPerLaunch;
  note_busy(work.resource, work.what, start, stream.now.seconds);
}

Moment record(const Stream& stream) {
  const auto guard = lock();
  Moment moment = stream.now;
  moment.join(host);
  return moment;
}

bool host_has_waited_for(const Moment& moment) {
  const auto guard = lock();
  return host.clock.covers(moment.clock);
}

void host_waits_for(const Moment& moment) {
  while (std::isinf(moment.seconds)) ::pause();
  const auto guard = lock();
  note_sync();
  host.join(moment);
  note_host_wait(host.clock);
  const auto is_done = [](const Stream* stream) { return host.clock.covers(stream->now.clock); };
  if (std::ranges::all_of(used_streams, is_done)) forget_accesses();
}

void host_waits_for_device(int device) {
  Moment all;
  if (const auto guard = lock()) {
    for (const Stream* stream : used_streams) {
      if (stream->device == device) all.join(stream->now);
    }
  }
  host_waits_for(all);
}

void require_unused(Address begin, std::size_t bytes, std::string_view what) {
  const auto guard = lock();
  require_idle(begin, bytes, host.clock, what);
}

double kernel_seconds(const Gpu& gpu, double bytes, double flops, bool is_fp32) {
  return std::max({kShortestKernel, bytes / gpu.memory_speed, flops / (is_fp32 ? gpu.fp32_flops : gpu.half_flops)});
}

Operator::Operator(std::string_view name, std::vector<Access> operands) : name_(name), operands_(std::move(operands)) {
  open_operator = this;
}

Operator::~Operator() { open_operator = nullptr; }

Operator* Operator::current() { return open_operator; }

void Operator::launch(Stream& stream, double seconds) {
  enqueue(stream, {name_, has_launched() ? std::span<const Access>() : operands_, seconds});
  stream_ = &stream;
  is_timed_ = is_timed_ || seconds > 0;
}

void Operator::finish(std::span<const Access> results, double flops, bool is_fp32) {
  double bytes = 0;
  for (const Access& access : operands_) bytes += static_cast<double>(access.bytes);
  for (const Access& access : results) bytes += static_cast<double>(access.bytes);
  enqueue(*stream_, {name_, results, is_timed_ ? 0 : kernel_seconds(stream_->gpu(), bytes, flops, is_fp32)});
}

void launch_foreign_kernel(std::string_view name, Stream& stream, double seconds) {
  if (Operator::current() == nullptr) fail(fmt::format("{} is launched outside any ATen operator", name));
  Operator::current()->launch(stream, seconds);
}

void check_launch(std::string_view name, const Stream& stream, Extent grid, Extent block, std::size_t shared_bytes) {
  if (stream.device != current_device()) {
    fail(fmt::format("wrong device: {} is launched on a stream of GPU {} while GPU {} is current", name, stream.device,
                     current_device()));
  }
  const std::uint64_t threads = std::uint64_t{block.x} * block.y * block.z;
  const bool fits = std::min({grid.x, grid.y, grid.z}) > 0 && grid.x <= 0x7fffffff &&
                    std::max(grid.y, grid.z) <= 65535 && threads > 0 && threads <= 1024 && block.z <= 64 &&
                    std::cmp_less_equal(shared_bytes, stream.gpu().shared_bytes);
  if (fits) return;
  fail(fmt::format("illegal launch: {} with a grid of {}x{}x{}, blocks of {}x{}x{} and {} bytes of shared memory", name,
                   grid.x, grid.y, grid.z, block.x, block.y, block.z, shared_bytes));
}

}  // namespace sim
