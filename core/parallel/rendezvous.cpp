#include "parallel/rendezvous.h"

#include <fmt/format.h>

#include <stdexcept>
#include <thread>
#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <torch/csrc/distributed/c10d/HashStore.hpp>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>
#include <utility>

namespace trainyard {
namespace {

// Long enough for a peer's slowest legitimate work: preparing data, or writing a large checkpoint.
constexpr std::chrono::minutes kTimeout{60};

c10::intrusive_ptr<c10d::Store> open_store(const RankEnv& env) {
  if (env.world_size == 1) return c10::make_intrusive<c10d::HashStore>();
  c10d::TCPStoreOptions options;
  options.port = static_cast<std::uint16_t>(env.master_port);
  options.isServer = env.rank == 0 && !env.use_agent_store;
  options.waitWorkers = false;
  options.timeout = kTimeout;
  if (options.isServer) options.masterListenFd = env.store_socket;
  return c10::make_intrusive<c10d::TCPStore>(env.master_address, options);
}

/// Returns an id that is shared by the ranks of this attempt and unique to it. torchrun keeps its store when it
/// restarts ranks, and the stale keys hold the addresses of dead processes.
std::string agree_on_attempt(c10d::Store& store, const RankEnv& env) {
  const auto key = [](const char* kind, const auto& id) { return fmt::format("trainyard/{}/{}", kind, id); };
  std::string ticket = std::to_string(store.add(key("tickets", ""), 1));
  if (env.rank != 0) {
    store.set(key("ticket of rank", env.rank), ticket);
    std::string attempt = store.get_to_str(key("attempt of ticket", ticket));
    store.add(key("arrivals", attempt), 1);
    return attempt;
  }
  // A stored ticket may be a dead rank's, so keep answering the current tickets until all live ranks have replied.
  const auto deadline = std::chrono::steady_clock::now() + kTimeout;
  while (store.add(key("arrivals", ticket), 0) < env.world_size - 1) {
    if (std::chrono::steady_clock::now() > deadline)
      throw std::runtime_error("The rendezvous timed out before all ranks had joined.");
    for (int rank = 1; rank < env.world_size; ++rank) {
      store.set(key("attempt of ticket", store.get_to_str(key("ticket of rank", rank))), ticket);
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return ticket;
}

}  // namespace

Rendezvous::Rendezvous(RankEnv env) : env_(std::move(env)) {
  const auto store = open_store(env_);
  const std::string attempt = agree_on_attempt(*store, env_);
  // All backends use the same keys, so each gets its own prefix.
  store_for_ = [store, attempt](const std::string& backend) -> c10::intrusive_ptr<c10d::Store> {
    return c10::make_intrusive<c10d::PrefixStore>(attempt + "/" + backend, store);
  };
  if (env_.world_size > 1)
    control_ = Group(connect_gloo(store_for_("control"), group_options(env_.rank, env_.world_size)));
}

GroupOptions Rendezvous::group_options(int rank, int size) const {
  return {rank, size, env_.local_world_size == env_.world_size ? kLoopbackAddress : env_.local_address, kTimeout};
}

at::Device Rendezvous::open_rank_device(const ParallelSettings& parallel) const {
  if (parallel.device == DeviceType::kCpu) return open_device(std::nullopt);
  return open_device(parallel.devices.empty() ? env_.local_rank : parallel.devices.at(env_.local_rank));
}

Mesh Rendezvous::init_mesh(const ParallelSettings& parallel, std::size_t embedding_stage) const {
  Mesh mesh{.device = open_rank_device(parallel), .control = control_};
  if (env_.world_size > 1)
    mesh.saving = Group(connect_gloo(store_for_("saving"), group_options(env_.rank, env_.world_size)));
  const auto connect = [&](const std::string& name, int rank, int size) {
    if (backend_of(mesh.device).is_gpu && parallel.backend != Collectives::kGloo) {
      return Group(connect_nccl(store_for_(name), group_options(rank, size), mesh.device, name));
    }
    return size == control_.size() ? control_ : Group(connect_gloo(store_for_(name), group_options(rank, size)));
  };

  const int stages = static_cast<int>(parallel.stages());
  const int data_size = env_.world_size / stages;
  const int stage = env_.rank / data_size;
  const int data_rank = env_.rank % data_size;
  // A single rank that asks for NCCL gets it, so that NCCL can be tested on a machine with one GPU.
  if (data_size > 1 || parallel.backend == Collectives::kNccl)
    mesh.data = connect(fmt::format("data {}", stage), data_rank, data_size);
  if (stages > 1) mesh.pipeline = connect(fmt::format("pipeline {}", data_rank), stage, stages);
  const bool has_embedding = std::cmp_equal(stage, embedding_stage);
  if (has_embedding != (stage == stages - 1) && std::cmp_less(embedding_stage, stages - 1)) {
    mesh.embedding = connect(fmt::format("ends {}", data_rank), has_embedding ? 0 : 1, 2);
  }
  return mesh;
}

}  // namespace trainyard
