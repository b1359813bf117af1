#include "system/network.h"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <sstream>
#include <system_error>

#include "base/error.h"
#include "base/system.h"

namespace trainyard {
namespace {

constexpr int kTimeoutMilliseconds = 5000;

sockaddr_in native(const Endpoint& endpoint) {
  sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(endpoint.port)};
  if (::inet_pton(AF_INET, endpoint.address.c_str(), &address.sin_addr) != 1) {
    throw std::invalid_argument(endpoint.address + " is not an IPv4 address.");
  }
  return address;
}

sockaddr* generic(sockaddr_in& address) { return reinterpret_cast<sockaddr*>(&address); }

Endpoint endpoint_of(const sockaddr* address) {
  const auto* internet = reinterpret_cast<const sockaddr_in*>(address);
  std::array<char, INET_ADDRSTRLEN> text{};
  ::inet_ntop(AF_INET, &internet->sin_addr, text.data(), text.size());
  return {text.data(), ntohs(internet->sin_port)};
}

Endpoint local_endpoint_of(int descriptor) {
  sockaddr_in address{};
  socklen_t size = sizeof address;
  ::getsockname(descriptor, generic(address), &size);
  return endpoint_of(generic(address));
}

void set_option(int descriptor, int level, int name, int value) {
  ::setsockopt(descriptor, level, name, &value, sizeof value);
}

bool becomes_writable(int descriptor) {
  pollfd request{.fd = descriptor, .events = POLLOUT};
  return ::poll(&request, 1, kTimeoutMilliseconds) == 1 && request.revents == POLLOUT;
}

std::optional<std::string> external_address() {
  std::string named;
  std::getline(std::istringstream(environment("GLOO_SOCKET_IFNAME").value_or("")), named, ',');
  ifaddrs* interfaces = nullptr;
  if (::getifaddrs(&interfaces) != 0) return std::nullopt;
  std::optional<std::string> found;
  for (const ifaddrs* one = interfaces; one != nullptr && !found; one = one->ifa_next) {
    const bool is_external = (one->ifa_flags & (IFF_RUNNING | IFF_LOOPBACK)) == IFF_RUNNING;
    const bool is_wanted = named.empty() ? is_external : named == one->ifa_name;
    if (is_wanted && one->ifa_addr != nullptr && one->ifa_addr->sa_family == AF_INET) {
      found = endpoint_of(one->ifa_addr).address;
    }
  }
  ::freeifaddrs(interfaces);
  return found;
}

}  // namespace

std::string host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  ::gethostname(name.data(), name.size() - 1);
  return name.data();
}

bool is_loopback(const std::string& host) {
  if (host == "localhost" || host.starts_with("localhost.") || host == "::1") return true;
  in_addr address{};
  return ::inet_pton(AF_INET, host.c_str(), &address) == 1 && host.starts_with("127.");
}

std::optional<std::string> address_of(const std::string& host) {
  const addrinfo wanted{.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (::getaddrinfo(host.c_str(), nullptr, &wanted, &found) != 0) return std::nullopt;
  std::string address = endpoint_of(found->ai_addr).address;
  ::freeaddrinfo(found);
  if (address == "0.0.0.0") {
    throw InputError(
        fmt::format("The master {} stands for every address. Name the one that the other machines reach.", host));
  }
  if (is_loopback(address) && !is_loopback(host)) return external_address().value_or(address);
  return address;
}

std::optional<std::string> local_address_for(const std::string& host) {
  if (is_loopback(host)) return kLoopbackAddress;
  const std::optional<std::string> address = address_of(host);
  if (!address) return std::nullopt;

  // Connecting a datagram socket only chooses the route, so any port will do.
  sockaddr_in target = native({*address, 1});
  const int probe = ::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  std::optional<std::string> local;
  if (::connect(probe, generic(target), sizeof target) == 0) local = local_endpoint_of(probe).address;
  ::close(probe);
  return local;
}

Socket Socket::open() {
  Socket socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (socket.descriptor_ < 0) throw std::system_error(errno, std::generic_category(), "Cannot open a socket");
  // SO_REUSEADDR frees a port as soon as its run ends. Accepted connections inherit these options.
  set_option(socket.descriptor_, SOL_SOCKET, SO_REUSEADDR, 1);
  set_option(socket.descriptor_, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(socket.descriptor_, IPPROTO_TCP, TCP_KEEPIDLE, 20);
  set_option(socket.descriptor_, IPPROTO_TCP, TCP_KEEPINTVL, 10);
  set_option(socket.descriptor_, IPPROTO_TCP, TCP_KEEPCNT, 4);
  return socket;
}

Socket Socket::listen(const Endpoint& at) {
  Socket socket = open();
  sockaddr_in address = native(at);
  if (::bind(socket.descriptor_, generic(address), sizeof address) != 0 ||
      ::listen(socket.descriptor_, SOMAXCONN) != 0) {
    const int code = errno;
    throw std::system_error(code, std::generic_category(), fmt::format("Cannot listen on {}:{}", at.address, at.port));
  }
  return socket;
}

std::optional<Socket> Socket::connect(const Endpoint& to) {
  Socket socket = open();
  sockaddr_in address = native(to);
  if (::connect(socket.descriptor_, generic(address), sizeof address) != 0 &&
      (errno != EINPROGRESS || !becomes_writable(socket.descriptor_))) {
    return std::nullopt;
  }
  // With no listener yet, the kernel may pick that very port for our end, and TCP then connects us to ourselves.
  if (socket.local_endpoint() == to) return std::nullopt;
  return socket;
}

Socket& Socket::operator=(Socket&& other) noexcept {
  std::swap(descriptor_, other.descriptor_);
  return *this;
}

Socket::~Socket() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

Endpoint Socket::local_endpoint() const { return local_endpoint_of(descriptor_); }

std::optional<Socket> Socket::accept() const {
  const int connection = ::accept4(descriptor_, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK);
  if (connection < 0) return std::nullopt;
  return Socket(connection);
}

void Socket::send(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = ::send(descriptor_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count >= 0) {
      bytes.remove_prefix(count);
    } else if (errno != EAGAIN || !becomes_writable(descriptor_)) {
      return;
    }
  }
}

std::optional<std::string> Socket::receive() const {
  std::string bytes(1U << 16U, '\0');
  const ssize_t count = ::recv(descriptor_, bytes.data(), bytes.size(), 0);
  if (count < 0 && errno == EAGAIN) return "";
  if (count <= 0) return std::nullopt;
  bytes.resize(count);
  return bytes;
}

}  // namespace trainyard
