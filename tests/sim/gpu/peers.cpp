#include "peers.h"

#include <fmt/format.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <thread>

#include "machine.h"

namespace sim {
namespace {

int new_socket() { return ::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0); }

/// Calls bind() or connect() with an abstract name, which leaves no file behind.
bool with_name(decltype(&::connect) call, int socket, const std::string& name, int rank) {
  sockaddr_un address{.sun_family = AF_UNIX};
  fmt::format("{}-{}", name, rank).copy(&address.sun_path[1], sizeof address.sun_path - 1);
  return call(socket, reinterpret_cast<sockaddr*>(&address), sizeof address) == 0;
}

template <typename Byte, typename Call>
void transfer(Byte* bytes, std::size_t count, const Call& call) {
  for (std::size_t done = 0; done < count;) {
    const ssize_t more = call(bytes + done, count - done);
    if (more < 0 && errno == EINTR) continue;
    if (more <= 0) throw PeerLost();
    done += more;
  }
}

}  // namespace

Peers::Peers(const std::string& name, int rank, int size) : sockets_(size, -1) {
  const int listener = sockets_[rank] = new_socket();
  if (!with_name(::bind, listener, name, rank) || ::listen(listener, size) != 0) {
    fail(fmt::format("two processes are rank {} of one communicator", rank));
  }
  for (int lower = 0; lower < rank; ++lower) {
    sockets_[lower] = new_socket();
    while (!with_name(::connect, sockets_[lower], name, lower)) {
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
    send(lower, &rank, sizeof rank);
  }
  for (int higher = rank + 1; higher < size; ++higher) {
    const int socket = TEMP_FAILURE_RETRY(::accept4(listener, nullptr, nullptr, SOCK_CLOEXEC));
    int caller = 0;
    if (::recv(socket, &caller, sizeof caller, MSG_WAITALL) != sizeof caller) throw PeerLost();
    sockets_.at(caller) = socket;
  }
}

Peers::~Peers() {
  for (const int socket : sockets_) ::close(socket);
}

void Peers::send(int to, const void* bytes, std::size_t count) const {
  transfer(static_cast<const char*>(bytes), count,
           [&](const char* rest, std::size_t left) { return ::send(sockets_[to], rest, left, MSG_NOSIGNAL); });
}

void Peers::receive(int from, void* bytes, std::size_t count) const {
  transfer(static_cast<char*>(bytes), count,
           [&](char* rest, std::size_t left) { return ::read(sockets_[from], rest, left); });
}

}  // namespace sim
