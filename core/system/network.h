#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>

// What it takes for machines to find each other, over IPv4. An `address` is numeric; a `host` may be a name too.

namespace trainyard {

constexpr const char* kLoopbackAddress = "127.0.0.1";
constexpr int kHighestPort = 65535;
/// Gives rank 0 the descriptor of the socket, already listening, at which the ranks meet.
constexpr const char* kStoreVariable = "TRAINYARD_STORE_FD";

/// What this machine calls itself.
std::string host_name();

/// Whether `host` means loopback on every machine. A machine's own name does not, though it may map to 127.0.1.1 there.
bool is_loopback(const std::string& host);

/// The one address at which other machines reach `host`. Where this machine is that host and maps its own name to
/// loopback, it is that of GLOO_SOCKET_IFNAME, or of the first interface that leads out. Empty if there is none.
/// Throws InputError for 0.0.0.0, which stands for all.
std::optional<std::string> address_of(const std::string& host);

/// The address at which `host`, and so presumably its neighbours, reach this machine. Sends nothing. Empty if unknown.
std::optional<std::string> own_address_towards(const std::string& host);

struct Endpoint {
  std::string address;
  int port = 0;

  bool operator==(const Endpoint&) const = default;
};

/// A TCP socket. It notices within about a minute that its peer's machine is gone.
class Socket {
 public:
  /// Port 0 takes a free one. Throws std::system_error.
  static Socket listen(const Endpoint& at);
  /// Empty if nothing answers there within a few seconds.
  static std::optional<Socket> connect(const Endpoint& to);

  Socket(Socket&& other) noexcept : descriptor_(other.release()) {}
  Socket& operator=(Socket&& other) noexcept;
  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;
  ~Socket();

  [[nodiscard]] int descriptor() const { return descriptor_; }
  /// Leaves the descriptor open, and to the caller.
  int release() { return std::exchange(descriptor_, -1); }

  [[nodiscard]] Endpoint own_end() const;

  /// A connection that has come in. Never waits.
  [[nodiscard]] std::optional<Socket> accept() const;
  /// Gives up on a peer that is gone or takes nothing for some seconds.
  void send(std::string_view bytes) const;
  /// Some of what has come, perhaps nothing. Empty once the peer is gone. Never waits.
  [[nodiscard]] std::optional<std::string> receive() const;

 private:
  explicit Socket(int descriptor) : descriptor_(descriptor) {}
  static Socket open();

  int descriptor_;
};

}  // namespace trainyard
