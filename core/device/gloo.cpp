// LibTorch has Gloo's symbols but not its headers. The distribution's stand in, and only this file sees them.
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>

#include "device/backends.h"

namespace trainyard {

c10::intrusive_ptr<c10d::Backend> connect_gloo(const c10::intrusive_ptr<c10d::Store>& store, const Rendezvous& place) {
  using Gloo = c10d::ProcessGroupGloo;
  const bool is_placed = !place.address.empty();
  auto options = is_placed ? Gloo::Options::create(place.timeout) : Gloo::Options::create_default(place.timeout);
  if (is_placed) options->devices.push_back(Gloo::createDeviceForHostname(place.address));
  return c10::make_intrusive<Gloo>(store, place.rank, place.size, options);
}

}  // namespace trainyard
