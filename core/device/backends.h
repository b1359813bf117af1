#pragma once

#include <c10/core/Device.h>
#include <c10/util/intrusive_ptr.h>

#include <chrono>
#include <string>

#include "system/network.h"

// Creates the c10d backends for collectives: Gloo and NCCL.

namespace c10d {
class Backend;
class Store;
}  // namespace c10d

namespace trainyard {

struct GroupOptions {
  int rank = 0;
  int size = 1;
  std::string address = kLoopbackAddress;  ///< The address to listen on. If empty, the backend chooses.
  std::chrono::milliseconds timeout{};
};

// Every rank must make the same call, with a store that no other backend uses.
c10::intrusive_ptr<c10d::Backend> connect_gloo(const c10::intrusive_ptr<c10d::Store>& store, const GroupOptions& peer);
c10::intrusive_ptr<c10d::Backend> connect_nccl(const c10::intrusive_ptr<c10d::Store>& store, const GroupOptions& peer,
                                               c10::Device device, const std::string& name);

}  // namespace trainyard
