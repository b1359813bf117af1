#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "machine.h"
#include "races.h"
#include "report.h"

// Streams, events and the host each have a vector clock, which orders their work, and a clock in assumed seconds. The
// GPU is taken to be as slow as can be: work is done only once the host has waited for it.

namespace sim {

/// A point in a stream's work. An event holds one.
struct Moment {
  VectorClock clock;
  double seconds = 0;

  void join(const Moment& other);
};

struct Stream {
  int device = 0;
  std::optional<std::size_t> number;  ///< In the vector clocks, from its first use.
  Moment now;

  [[nodiscard]] const Gpu& gpu() const { return machine().visible.at(device); }
};

/// A cudaStream_t is a Stream's address, or null for the default stream of the current GPU.
Stream& stream_of(void* handle);

struct Work {
  std::string_view what;  ///< Must have static lifetime.
  std::span<const Access> accesses;
  double seconds = 0;
  Resource resource = Resource::kCompute;
  double not_before = 0;
};

/// When work that is queued now could begin.
double next_start(const Stream& stream);
void enqueue(Stream& stream, const Work& work);

Moment record(const Stream& stream);
bool host_has_waited_for(const Moment& moment);
/// Never returns if the moment lies behind a hung collective.
void host_waits_for(const Moment& moment);
void host_waits_for_device(int device);
/// Before the host frees or unpins the range.
void require_unused(Address begin, std::size_t bytes, std::string_view what);

/// The time of a kernel with the given FLOPs and memory traffic.
double kernel_seconds(const Gpu& gpu, double bytes, double flops = 0, bool is_fp32 = false);

/// While one is open on a thread, LibTorch runs the CUDA implementation of an ATen operator. Its kernels are only
/// checked, and the first of them stands for the operator's accesses.
class Operator {
 public:
  Operator(std::string_view name, std::vector<Access> operands);
  Operator(const Operator&) = delete;
  Operator& operator=(const Operator&) = delete;
  ~Operator();

  static Operator* current();

  /// `seconds` is for a kernel that knows its own time.
  void launch(Stream& stream, double seconds = 0);
  [[nodiscard]] bool has_launched() const { return stream_ != nullptr; }
  /// After a launch. Unless a kernel knew its time, the operator takes that of its bytes and `flops`.
  void finish(std::span<const Access> results, double flops, bool is_fp32);

 private:
  std::string_view name_;
  std::vector<Access> operands_;
  Stream* stream_ = nullptr;
  bool is_timed_ = false;
};

/// Launches a kernel that the simulator cannot run, which must therefore belong to an ATen operator.
void launch_foreign_kernel(std::string_view name, Stream& stream, double seconds = 0);

struct Extent {
  unsigned x = 1;
  unsigned y = 1;
  unsigned z = 1;
};

/// Fails on a launch that the GPU would refuse.
void check_launch(std::string_view name, const Stream& stream, Extent grid, Extent block, std::size_t shared_bytes);

}  // namespace sim
