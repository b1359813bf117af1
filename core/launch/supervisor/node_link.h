#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "system/network.h"

// The connections between node 0's supervisor and each other node's. They carry a few lines of JSON when a run starts
// and when it ends; in between, their being open says that the other is alive. The ranks do not use them.

namespace trainyard {

class NodeLink {
 public:
  explicit NodeLink(Socket socket) : socket_(std::move(socket)) {}

  [[nodiscard]] const Socket& socket() const { return socket_; }

  /// A peer that is gone shows when reading, not here.
  void send(const Json& message) const { socket_.send(json_line(message) + "\n"); }

  /// The oldest message, which stays, or null if the peer is gone. Empty while there is neither. Never waits.
  std::optional<Json> peek();

  /// Takes the oldest message. Null if the peer is gone, or the deadline comes first.
  Json take(std::chrono::steady_clock::time_point deadline = std::chrono::steady_clock::time_point::max());

 private:
  Socket socket_;
  std::string unread_;
  bool closed_ = false;
};

/// A node's first message.
struct Greeting {
  int node = 0;
  int nodes = 0;
  std::string host;
  Json terms = Json::object();  ///< See request.h.
  std::string error;            ///< Why it has no terms.

  [[nodiscard]] Json to_json() const;
  /// "Node 1 (gpu07)"
  [[nodiscard]] std::string name() const;
};

struct Peer {
  Greeting greeting;
  NodeLink link;
};

/// Node 0's listening socket. It drops whatever connects and does not greet as a node does.
class Door {
 public:
  explicit Door(Socket listener) : listener_(std::move(listener)) {}

  [[nodiscard]] int descriptor() const { return listener_.descriptor(); }

  /// The nodes that have greeted since the last call. Never waits.
  std::vector<Peer> arrivals();
  /// Closes the connections that have not greeted yet.
  void drop_callers() { callers_.clear(); }

 private:
  struct Caller {
    NodeLink link;
    std::chrono::steady_clock::time_point deadline;
  };

  Socket listener_;
  std::vector<Caller> callers_;
};

}  // namespace trainyard
