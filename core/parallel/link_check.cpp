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
#include "system/gpu_support.h"

namespace trainyard {
namespace {

/// Each part is large enough that NCCL uses the same protocol as for gradients.
Tensor pattern(int rank, int parts = 1) {
  constexpr std::int64_t kPartElements = 1 << 18;
  return link_test_pattern(rank, kPartElements * parts);
}

double connect_timeout_seconds() {
  constexpr double kDefault = 45;
  constexpr double kDay = 86400;
  const double given = std::strtod(environment("TRAINYARD_CONNECT_SECONDS").value_or("").c_str(), nullptr);
  return given > 0 ? std::min(given, kDay) : kDefault;
}

void require_equal(const Tensor& received, const Tensor& expected, const char* kind) {
  if (received.cpu().equal(expected) || !backend_of(received).holds_values) return;
  throw FinalError(fmt::format("The GPUs' link does not work: {} delivered wrong data. {}", kind, kGpuLinkRemedy));
}

void check_collectives(const Group& group, at::Device device) {
  if (group.size() == 1) return;
  // Caps the tensor's size for large groups, and trims it to divide evenly among the ranks.
  const auto tensor_of = [&](int rank) {
    constexpr int kMaxParts = 8;
    const Tensor full = pattern(rank, std::min(group.size(), kMaxParts));
    return full.slice(0, 0, full.numel() / group.size() * group.size());
  };
  const Tensor sum = tensor_of(0);
  for (int rank = 1; rank < group.size(); ++rank) sum.add_(tensor_of(rank));

  const Tensor reduced = tensor_of(group.rank()).to(device);
  group.all_reduce(reduced)();
  require_equal(reduced, sum, "an all-reduce");
  const Tensor scattered = tensor_of(group.rank()).to(device);
  group.reduce_scatter(scattered)();
  group.all_gather(scattered)();
  require_equal(scattered, sum, "a reduce-scatter and an all-gather");
}

/// Sends forward through the pipeline and then backward, like a micro-batch.
void check_send_receive(const Group& pipeline, at::Device device) {
  for (const int step : {1, -1}) {
    const auto exists = [&](int rank) { return rank >= 0 && rank < pipeline.size(); };
    if (const int from = pipeline.rank() - step; exists(from)) {
      const Tensor received = at::zeros_like(pattern(from), device);
      pipeline.receive(received, from);
      require_equal(received, pattern(from), "a message between stages");
    }
    if (const int to = pipeline.rank() + step; exists(to)) pipeline.send(pattern(pipeline.rank()).to(device), to)();
  }
}

}  // namespace

Tensor link_test_pattern(int key, std::int64_t elements) {
  constexpr std::int64_t kPrime = 1021;
  return at::arange(elements, at::kLong).mul_(key + 1).add_(key).remainder_(kPrime).to(at::kFloat);
}

Mesh init_checked_mesh(const Rendezvous& rendezvous, const ParallelSettings& parallel, std::size_t embedding_stage) {
  if (!backend_of(rendezvous.open_rank_device(parallel)).is_gpu || rendezvous.control().size() == 1) {
    return rendezvous.init_mesh(parallel, embedding_stage);
  }
  // Keeps a rank whose GPU was slow to initialize from using up the other ranks' timeout.
  rendezvous.control().barrier();

  // A call that hangs inside NCCL cannot be cancelled, so it runs on a detached thread.
  std::packaged_task<Mesh()> connect([rendezvous, parallel, embedding_stage] {
    // Leaked on an error, since a process group's destructor would wait for its peers.
    const Mesh& mesh = *new Mesh(rendezvous.init_mesh(parallel, embedding_stage));
    check_collectives(mesh.data, mesh.device);
    check_send_receive(mesh.pipeline, mesh.device);
    check_collectives(mesh.embedding, mesh.device);
    synchronize(mesh.device);
    return *std::unique_ptr<const Mesh>(&mesh);
  });
  std::future<Mesh> connected = connect.get_future();
  std::thread(std::move(connect)).detach();
  const std::chrono::duration<double> limit(connect_timeout_seconds());
  if (connected.wait_for(limit) == std::future_status::ready) return connected.get();
  throw FinalError(
      fmt::format("The GPUs' link does not work: no data arrived within {:g} s. {} If it is only slow to "
                  "connect, raise TRAINYARD_CONNECT_SECONDS.",
                  limit.count(), kGpuLinkRemedy));
}

}  // namespace trainyard
