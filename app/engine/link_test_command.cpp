#include <ATen/ops/equal.h>
#include <ATen/ops/zeros_like.h>

#include "base/stopwatch.h"
#include "commands.h"
#include "diagnostics/doctor.h"
#include "failure.h"
#include "kernels/self_test.h"
#include "parallel/link_check.h"
#include "parallel/rendezvous.h"
#include "plan/device_choice.h"
#include "run/logging/run_writer.h"

namespace trainyard::engine {
namespace {

constexpr std::int64_t kElements = std::int64_t{1} << 22;

Tensor pattern(int key) { return link_test_pattern(key, kElements); }

/// Returns the receiver's result, and null on every other rank.
Json send_between(const Mesh& mesh, int from, int to) {
  if (mesh.rank() != from && mesh.rank() != to) return nullptr;
  const Tensor expected = pattern(from * mesh.data.size() + to);
  const Tensor buffer = mesh.rank() == from ? expected.to(mesh.device) : at::zeros_like(expected, mesh.device);
  bool intact = true;
  double seconds = 0;
  // The first message also sets up the connection, so only the second is timed.
  for (int message = 0; message < 2; ++message) {
    synchronize(mesh.device);
    const auto start = Clock::now();
    mesh.rank() == from ? mesh.data.send(buffer, to)() : mesh.data.receive(buffer.zero_(), from);
    synchronize(mesh.device);
    seconds = seconds_since(start);
    intact = intact && at::equal(buffer.cpu(), expected);
  }
  if (mesh.rank() == from) return nullptr;
  return {{"from", from},
          {"to", to},
          {"intact", intact},
          {"bytes_per_second", static_cast<double>(buffer.nbytes()) / seconds}};
}

bool all_reduce_is_correct(const Mesh& mesh) {
  const Tensor sum = pattern(mesh.rank()).to(mesh.device);
  mesh.data.all_reduce(sum)();
  const Tensor expected = pattern(0);
  for (int rank = 1; rank < mesh.data.size(); ++rank) expected.add_(pattern(rank));
  return at::equal(sum.cpu(), expected);
}

Json test_links(const Mesh& mesh, const fs::path& folder) {
  const auto begin = [&](const std::string& stage) {
    mesh.control.barrier();
    if (mesh.rank() == 0) replace_file(folder / kLinkTestStageFile, stage, Durability::kCached);
  };
  Json report = {{"links", Json::array()}};
  for (int from = 0; from < mesh.control.size(); ++from) {
    for (int to = 0; to < mesh.control.size(); ++to) {
      if (from == to) continue;
      begin("sending from rank " + std::to_string(from) + " to " + std::to_string(to));
      if (const Json link = send_between(mesh, from, to); !link.is_null()) report["links"].push_back(link);
    }
  }
  begin("summing");
  report["sum"] = all_reduce_is_correct(mesh);
  return report;
}

}  // namespace

void run_link_test(const Arguments& arguments) {
  const RankEnv env = RankEnv::init();
  prepare_host(env.threads);
  // These outlive the handler, so that a failure never waits in a process group's destructor.
  std::optional<Rendezvous> rendezvous;
  Mesh mesh;
  try {
    ParallelSettings parallel{.device = DeviceType::kCpu, .backend = Collectives::kGloo};
    if (arguments.device == "cuda") {
      parallel = {.device = DeviceType::kCuda,
                  .devices = default_gpus(Hardware::detect(), env.world_size),
                  .backend = Collectives::kNccl};
    }
    mesh = rendezvous.emplace(env).init_mesh(parallel);
    if (backend_of(mesh.device).is_gpu) self_test_matmuls(mesh.device);
    // Results go through a file, since the links are what is being tested.
    replace_file(link_test_report(arguments.subject, env.rank), json_line(test_links(mesh, arguments.subject)),
                 Durability::kCached);
  } catch (const std::exception& error) {
    report_rank_failure(arguments.subject, {env.rank, rank_error_info(error, env), Remedy::kNone});
    exit_with(error);
  }
  mesh.control.barrier();
  mesh.shut_down();
}

}  // namespace trainyard::engine
