// LibTorch has Gloo's symbols but not its headers. The Linux distribution's headers are used, in this file only.
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>

#include "device/backends.h"

namespace trainyard {

c10::intrusive_ptr<c10d::Backend> connect_gloo(const c10::intrusive_ptr<c10d::Store>& store, const GroupOptions& peer) {
  using Gloo = c10d::ProcessGroupGloo;
  const bool has_address = !peer.address.empty();
  auto options = has_address ? Gloo::Options::create(peer.timeout) : Gloo::Options::create_default(peer.timeout);
  if (has_address) options->devices.push_back(Gloo::createDeviceForHostname(peer.address));
  return c10::make_intrusive<Gloo>(store, peer.rank, peer.size, options);
}

}  // namespace trainyard
