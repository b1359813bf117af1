#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>

// IPv4 address lookup and TCP sockets for multi-node runs. An `address` is numeric; a `host` may also be a name.

namespace trainyard {

constexpr const char* kLoopbackAddress = "127.0.0.1";
constexpr int kMaxPort = 65535;
/// Passes rank 0 the descriptor of the rendezvous store's listening socket.
constexpr const char* kStoreVariable = "TRAINYARD_STORE_FD";

std::string host_name();

/// Whether `host` means loopback on every machine. A machine's own name does not, though it may map to 127.0.1.1 there.
bool is_loopback(const std::string& host);

/// Resolves `host` to the address that other machines would use, or returns nothing. If `host` is this machine and
/// resolves to loopback, returns the address of GLOO_SOCKET_IFNAME or of the first external interface. Throws
/// InputError for 0.0.0.0.
std::optional<std::string> address_of(const std::string& host);

/// Returns this machine's address on the route to `host`, or nothing if there is no route. Sends no packet.
std::optional<std::string> local_address_for(const std::string& host);

struct Endpoint {
  std::string address;
  int port = 0;

  bool operator==(const Endpoint&) const = default;
};

/// A non-blocking TCP socket. Keepalive detects a dead peer within about a minute.
class Socket {
 public:
  /// Port 0 picks a free port. Throws std::system_error.
  static Socket listen(const Endpoint& at);
  /// Returns nothing if the connection fails or takes more than a few seconds.
  static std::optional<Socket> connect(const Endpoint& to);

  Socket(Socket&& other) noexcept : descriptor_(other.release()) {}
  Socket& operator=(Socket&& other) noexcept;
  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;
  ~Socket();

  [[nodiscard]] int descriptor() const { return descriptor_; }
  /// Transfers ownership of the descriptor to the caller.
  int release() { return std::exchange(descriptor_, -1); }

  [[nodiscard]] Endpoint local_endpoint() const;

  /// Returns a pending connection, if any, without blocking.
  [[nodiscard]] std::optional<Socket> accept() const;
  /// Gives up silently if the peer is gone or stops reading for several seconds.
  void send(std::string_view bytes) const;
  /// Returns the available bytes, possibly none, without blocking. Returns nullopt once the peer has disconnected.
  [[nodiscard]] std::optional<std::string> receive() const;

 private:
  explicit Socket(int descriptor) : descriptor_(descriptor) {}
  static Socket open();

  int descriptor_;
};

}  // namespace trainyard
