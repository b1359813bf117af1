#include <ATen/ops/arange.h>
#include <ATen/ops/equal.h>
#include <ATen/ops/zeros_like.h>

#include "base/stopwatch.h"
#include "commands.h"
#include "diagnostics/doctor.h"
#include "kernels/self_test.h"
#include "parallel/mesh.h"
#include "plan/device_choice.h"
#include "run/logging/run_writer.h"

namespace trainyard::engine {
namespace {

constexpr std::int64_t kElements = std::int64_t{1} << 22;

/// Whole numbers that differ by place and by `key`, and are so small that fp32 sums them exactly.
Tensor pattern(int key) {
  constexpr std::int64_t kPrime = 4093;
  return at::arange(kElements, at::kLong).mul(key + 1).add(key).remainder(kPrime).to(at::kFloat);
}

/// What the receiver saw. Null on the other ranks.
Json send_between(const Mesh& mesh, int from, int to) {
  if (mesh.rank() != from && mesh.rank() != to) return nullptr;
  const Tensor expected = pattern(from * mesh.data.size() + to);
  const Tensor carried = mesh.rank() == from ? expected.to(mesh.device) : at::zeros_like(expected, mesh.device);
  bool intact = true;
  double seconds = 0;
  // The first message also makes the connection.
  for (int message = 0; message < 2; ++message) {
    synchronize(mesh.device);
    const auto start = Clock::now();
    mesh.rank() == from ? mesh.data.send(carried, to)() : mesh.data.receive(carried.zero_(), from);
    synchronize(mesh.device);
    seconds = seconds_since(start);
    intact = intact && at::equal(carried.cpu(), expected);
  }
  if (mesh.rank() == from) return nullptr;
  return {{"from", from},
          {"to", to},
          {"intact", intact},
          {"bytes_per_second", static_cast<double>(carried.nbytes()) / seconds}};
}

bool sums_rightly(const Mesh& mesh) {
  const Tensor sum = pattern(mesh.rank()).to(mesh.device);
  mesh.data.all_reduce(sum)();
  const Tensor expected = pattern(0);
  for (int rank = 1; rank < mesh.data.size(); ++rank) expected.add_(pattern(rank));
  return at::equal(sum.cpu(), expected);
}

Json try_links(const Mesh& mesh, const fs::path& folder) {
  const auto begin = [&](const std::string& stage) {
    mesh.control.barrier();
    if (mesh.rank() == 0) replace_file(folder / kExchangeStageFile, stage, Durability::kCached);
  };
  Json own = {{"links", Json::array()}};
  for (int from = 0; from < mesh.control.size(); ++from) {
    for (int to = 0; to < mesh.control.size(); ++to) {
      if (from == to) continue;
      begin("sending from rank " + std::to_string(from) + " to " + std::to_string(to));
      if (const Json link = send_between(mesh, from, to); !link.is_null()) own["links"].push_back(link);
    }
  }
  begin("summing");
  own["sum"] = sums_rightly(mesh);
  return own;
}

}  // namespace

void exchange_with_every_rank(const Arguments& arguments) {
  const RankPlace place = RankPlace::take();
  prepare_host(place.threads);
  // These outlive the handler, so that a failure never waits in a process group's destructor.
  std::optional<Meeting> meeting;
  Mesh mesh;
  try {
    ParallelSettings parallel{.device = DeviceType::kCpu, .backend = Collectives::kGloo};
    if (arguments.device == "cuda") {
      parallel = {.device = DeviceType::kCuda,
                  .devices = default_gpus(Hardware::detect(), place.ranks),
                  .backend = Collectives::kNccl};
    }
    mesh = meeting.emplace(place).form_mesh(parallel);
    if (backend_of(mesh.device).is_gpu) try_matmuls(mesh.device);
    // Through a file, since the links are what is in doubt.
    replace_file(exchange_report(arguments.subject, place.rank), json_line(try_links(mesh, arguments.subject)),
                 Durability::kCached);
  } catch (const std::exception& error) {
    report_rank_failure(arguments.subject, {place.rank, brief_message(error, place), Remedy::kNone});
    exit_with(error);
  }
  mesh.control.barrier();
  mesh.shut_down();
}

}  // namespace trainyard::engine
