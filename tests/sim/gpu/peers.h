#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace sim {

/// Thrown when another rank's process has ended.
struct PeerLost {};

/// A local socket from each rank to each other. Every call blocks.
class Peers {
 public:
  /// Waits for all ranks, which give the same `name`.
  Peers(const std::string& name, int rank, int size);
  Peers(const Peers&) = delete;
  Peers& operator=(const Peers&) = delete;
  ~Peers();

  void send(int to, const void* bytes, std::size_t count) const;
  void receive(int from, void* bytes, std::size_t count) const;

 private:
  std::vector<int> sockets_;
};

}  // namespace sim
