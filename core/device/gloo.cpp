// LibTorch has Gloo's symbols but not its headers. The distribution's stand in, and only this file sees them.
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>

#include "device/backends.h"

namespace trainyard {

c10::intrusive_ptr<c10d::Backend> connect_gloo(const c10::intrusive_ptr<c10d::Store>& store, const Rendezvous& place) {
  using Gloo = c10d::ProcessGroupGloo;
  auto options = place.loopback ? Gloo::Options::create(place.timeout) : Gloo::Options::create_default(place.timeout);
  if (place.loopback) options->devices.push_back(Gloo::createDeviceForHostname("127.0.0.1"));
  return c10::make_intrusive<Gloo>(store, place.rank, place.size, options);
}

}  // namespace trainyard
