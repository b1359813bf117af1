#include "parallel/link_check.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/zeros_like.h>
#include <fmt/format.h>

#include <chrono>
#include <cstdlib>
#include <future>
#include <thread>

#include "base/error.h"
#include "base/system.h"
#include "system/hardware.h"

namespace trainyard {
namespace {

/// Whole numbers that differ by place and by rank, and are so small that fp32 sums them exactly. A rank's part is large
/// enough that NCCL sends it as it sends gradients.
Tensor pattern(int rank, int parts = 1) {
  constexpr std::int64_t kPartElements = 1 << 18;
  constexpr std::int64_t kPrime = 1021;
  return at::arange(kPartElements * parts, at::kLong).mul_(rank + 1).add_(rank).remainder_(kPrime).to(at::kFloat);
}

double seconds_to_connect() {
  constexpr double kUsual = 45;
  constexpr double kDay = 86400;
  const double given = std::strtod(environment("TRAINYARD_CONNECT_SECONDS").value_or("").c_str(), nullptr);
  return given > 0 ? std::min(given, kDay) : kUsual;
}

void require_equal(const Tensor& arrived, const Tensor& expected, const char* kind) {
  if (arrived.cpu().equal(expected) || !backend_of(arrived).holds_values) return;
  throw FinalError(fmt::format("The GPUs' link does not work: {} delivered wrong data. {}", kind, kGpuLinkRemedy));
}

void check_collectives(const Group& group, at::Device device) {
  if (group.size() == 1) return;
  // Many ranks' parts would make a large tensor, so theirs are a slice.
  const auto whole_of = [&](int rank) {
    constexpr int kMostParts = 8;
    const Tensor whole = pattern(rank, std::min(group.size(), kMostParts));
    return whole.slice(0, 0, whole.numel() / group.size() * group.size());
  };
  const Tensor sum = whole_of(0);
  for (int rank = 1; rank < group.size(); ++rank) sum.add_(whole_of(rank));

  const Tensor reduced = whole_of(group.rank()).to(device);
  group.all_reduce(reduced)();
  require_equal(reduced, sum, "an all-reduce");
  const Tensor scattered = whole_of(group.rank()).to(device);
  group.reduce_scatter(scattered)();
  group.all_gather(scattered)();
  require_equal(scattered, sum, "a reduce-scatter and an all-gather");
}

/// Up the pipeline and down again, as a micro-batch goes.
void check_messages(const Group& pipeline, at::Device device) {
  for (const int step : {1, -1}) {
    const auto exists = [&](int rank) { return rank >= 0 && rank < pipeline.size(); };
    if (const int from = pipeline.rank() - step; exists(from)) {
      const Tensor arrived = at::zeros_like(pattern(from), device);
      pipeline.receive(arrived, from);
      require_equal(arrived, pattern(from), "a message between stages");
    }
    if (const int to = pipeline.rank() + step; exists(to)) pipeline.send(pattern(pipeline.rank()).to(device), to)();
  }
}

}  // namespace

Mesh form_checked_mesh(const Meeting& meeting, const ParallelSettings& parallel, std::size_t embedding_stage) {
  if (!backend_of(meeting.take_device(parallel)).is_gpu || meeting.control().size() == 1) {
    return meeting.form_mesh(parallel, embedding_stage);
  }
  // So that a rank whose GPU was slow to open does not use up the others' time.
  meeting.control().barrier();

  // A call that hangs inside NCCL never returns, so another thread makes it, and is left behind.
  std::packaged_task<Mesh()> connect([meeting, parallel, embedding_stage] {
    // Never freed after an error, since a process group's destructor would wait for its peers.
    const Mesh& mesh = *new Mesh(meeting.form_mesh(parallel, embedding_stage));
    check_collectives(mesh.data, mesh.device);
    check_messages(mesh.pipeline, mesh.device);
    check_collectives(mesh.ends, mesh.device);
    synchronize(mesh.device);
    return *std::unique_ptr<const Mesh>(&mesh);
  });
  std::future<Mesh> connected = connect.get_future();
  std::thread(std::move(connect)).detach();
  const std::chrono::duration<double> limit(seconds_to_connect());
  if (connected.wait_for(limit) == std::future_status::ready) return connected.get();
  throw FinalError(
      fmt::format("The GPUs' link does not work: no data came within {:g} s. {} If it is only slow to "
                  "connect, give it more in TRAINYARD_CONNECT_SECONDS.",
                  limit.count(), kGpuLinkRemedy));
}

}  // namespace trainyard
