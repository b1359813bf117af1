#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/json.h"
#include "system/network.h"

// The connections between node 0's supervisor and the other nodes' supervisors. They carry a few JSON lines when a run
// starts and ends. In between, an open connection shows that the peer is alive. The ranks do not use them.

namespace trainyard {

class NodeLink {
 public:
  explicit NodeLink(Socket socket) : socket_(std::move(socket)) {}

  [[nodiscard]] const Socket& socket() const { return socket_; }

  /// Does not report a closed connection; peek() and take() do.
  void send(const Json& message) const { socket_.send(json_line(message) + "\n"); }

  /// Returns the oldest message without removing it, JSON null if the peer has disconnected, or else nothing. Never
  /// blocks.
  std::optional<Json> peek();

  /// Waits for the oldest message and removes it. Returns JSON null if the peer has disconnected or the deadline
  /// passes.
  Json take(std::chrono::steady_clock::time_point deadline = std::chrono::steady_clock::time_point::max());

 private:
  Socket socket_;
  std::string unread_;
  bool closed_ = false;
};

/// The first message that a node sends to node 0.
struct Handshake {
  int node = 0;
  int nodes = 0;
  std::string host;
  Json request = Json::object();   ///< From resolve_request().
  std::optional<ErrorInfo> error;  ///< Why the node could not resolve its request.

  [[nodiscard]] Json to_json() const;
  /// "Node 1 (gpu07)"
  [[nodiscard]] std::string name() const;
};

struct Peer {
  Handshake handshake;
  NodeLink link;
};

/// Node 0's listening socket. It drops connections that do not send a valid handshake.
class NodeListener {
 public:
  explicit NodeListener(Socket listener) : listener_(std::move(listener)) {}

  [[nodiscard]] int descriptor() const { return listener_.descriptor(); }

  /// Returns the nodes whose handshake has arrived since the last call. Never blocks.
  std::vector<Peer> accept_nodes();
  /// Closes the connections that have not sent a handshake yet.
  void drop_pending() { pending_.clear(); }

 private:
  struct Connection {
    NodeLink link;
    std::chrono::steady_clock::time_point deadline;
  };

  Socket listener_;
  std::vector<Connection> pending_;
};

}  // namespace trainyard
