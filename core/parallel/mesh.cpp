#include "parallel/mesh.h"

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

// Long enough for a peer's slowest honest work: preparing data, or writing a large checkpoint.
constexpr std::chrono::minutes kTimeout{60};

c10::intrusive_ptr<c10d::Store> open_store(const RankPlace& place) {
  if (place.ranks == 1) return c10::make_intrusive<c10d::HashStore>();
  c10d::TCPStoreOptions options;
  options.port = static_cast<std::uint16_t>(place.master_port);
  options.isServer = place.rank == 0 && !place.launcher_serves_store;
  options.waitWorkers = false;
  options.timeout = kTimeout;
  if (options.isServer) options.masterListenFd = place.store_socket;
  return c10::make_intrusive<c10d::TCPStore>(place.master_address, options);
}

/// A name that the ranks of this start share and no earlier one had. torchrun keeps its store when it restarts ranks,
/// and what is left there holds the addresses of dead processes.
std::string agree_on_attempt(c10d::Store& store, const RankPlace& place) {
  const auto key = [](const char* kind, const auto& id) { return fmt::format("trainyard/{}/{}", kind, id); };
  std::string ticket = std::to_string(store.add(key("tickets", ""), 1));
  if (place.rank != 0) {
    store.set(key("ticket of rank", place.rank), ticket);
    std::string attempt = store.get_to_str(key("attempt of ticket", ticket));
    store.add(key("arrivals", attempt), 1);
    return attempt;
  }
  // A ticket on show may be a dead rank's, so answer whichever is there until live ranks have taken the answers.
  const auto deadline = std::chrono::steady_clock::now() + kTimeout;
  while (store.add(key("arrivals", ticket), 0) < place.ranks - 1) {
    if (std::chrono::steady_clock::now() > deadline) throw std::runtime_error("Not all ranks came.");
    for (int rank = 1; rank < place.ranks; ++rank) {
      store.set(key("attempt of ticket", store.get_to_str(key("ticket of rank", rank))), ticket);
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return ticket;
}

}  // namespace

void Mesh::shut_down() const {
  for (const Group* group : {&data, &pipeline, &ends}) group->shut_down();
}

Meeting::Meeting(RankPlace place) : place_(std::move(place)) {
  const auto store = open_store(place_);
  const std::string attempt = agree_on_attempt(*store, place_);
  // Backends use the same keys, so each gets a part of the store to itself.
  store_for_ = [store, attempt](const std::string& backend) -> c10::intrusive_ptr<c10d::Store> {
    return c10::make_intrusive<c10d::PrefixStore>(attempt + "/" + backend, store);
  };
  if (place_.ranks > 1) control_ = Group(connect_gloo(store_for_("control"), rendezvous(place_.rank, place_.ranks)));
}

Rendezvous Meeting::rendezvous(int rank, int size) const {
  return {rank, size, place_.local_ranks == place_.ranks ? kLoopbackAddress : place_.own_address, kTimeout};
}

at::Device Meeting::take_device(const ParallelSettings& parallel) const {
  if (parallel.device == DeviceType::kCpu) return open_device(std::nullopt);
  return open_device(parallel.devices.empty() ? place_.local_rank : parallel.devices.at(place_.local_rank));
}

Mesh Meeting::form_mesh(const ParallelSettings& parallel, std::size_t embedding_stage) const {
  Mesh mesh{.device = take_device(parallel), .control = control_};
  if (place_.ranks > 1) mesh.saving = Group(connect_gloo(store_for_("saving"), rendezvous(place_.rank, place_.ranks)));
  const auto connect = [&](const std::string& name, int rank, int size) {
    if (backend_of(mesh.device).is_gpu && parallel.backend != Collectives::kGloo) {
      return Group(connect_nccl(store_for_(name), rendezvous(rank, size), mesh.device, name));
    }
    return size == control_.size() ? control_ : Group(connect_gloo(store_for_(name), rendezvous(rank, size)));
  };

  const int stages = static_cast<int>(parallel.stages());
  const int width = place_.ranks / stages;
  const int stage = place_.rank / width;
  const int column = place_.rank % width;
  // A single rank that asks for NCCL gets it, which is all of NCCL that a machine with one GPU can try.
  if (width > 1 || parallel.backend == Collectives::kNccl)
    mesh.data = connect(fmt::format("data {}", stage), column, width);
  if (stages > 1) mesh.pipeline = connect(fmt::format("pipeline {}", column), stage, stages);
  const bool has_embedding = std::cmp_equal(stage, embedding_stage);
  if (has_embedding != (stage == stages - 1) && std::cmp_less(embedding_stage, stages - 1)) {
    mesh.ends = connect(fmt::format("ends {}", column), has_embedding ? 0 : 1, 2);
  }
  return mesh;
}

}  // namespace trainyard
