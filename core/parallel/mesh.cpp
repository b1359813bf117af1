#include "parallel/mesh.h"

#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>
#include <utility>

namespace trainyard {
namespace {

// Long enough for a peer's slowest honest work: preparing data, or writing a large checkpoint.
constexpr std::chrono::minutes kTimeout{60};

Rendezvous rendezvous_at(const RankPlace& place) {
  return {place.rank, place.ranks, place.local_ranks == place.ranks, kTimeout};
}

c10::intrusive_ptr<c10d::Store> open_store(const RankPlace& place) {
  c10d::TCPStoreOptions options;
  options.port = static_cast<std::uint16_t>(place.master_port);
  options.isServer = place.rank == 0 && !place.launcher_serves_store;
  options.waitWorkers = false;
  options.timeout = kTimeout;
  if (options.isServer) options.masterListenFd = place.store_socket;
  return c10::make_intrusive<c10d::TCPStore>(place.master_address, options);
}

}  // namespace

Meeting::Meeting(RankPlace place) : place_(std::move(place)) {
  if (place_.ranks == 1) return;
  // Backends use the same keys, so each gets a part of the store to itself.
  store_for_ = [store = open_store(place_)](const std::string& backend) -> c10::intrusive_ptr<c10d::Store> {
    return c10::make_intrusive<c10d::PrefixStore>(backend, store);
  };
  control_ = Group(connect_gloo(store_for_("control"), rendezvous_at(place_)));
}

Mesh Meeting::form_mesh(const ParallelSettings& parallel) const {
  std::optional<std::int64_t> card;
  if (parallel.device == DeviceType::kCuda) {
    card = parallel.devices.empty() ? place_.local_rank : parallel.devices.at(place_.local_rank);
  }
  Mesh mesh{open_device(card), control_, control_};
  if (card && place_.ranks > 1) mesh.data = Group(connect_nccl(store_for_("data"), rendezvous_at(place_), mesh.device));
  return mesh;
}

}  // namespace trainyard
