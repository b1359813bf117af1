#include "local_hub.h"

#include <fmt/format.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <sstream>
#include <stdexcept>
#include <utility>

#include "base/hash.h"

namespace trainyard::testing {
namespace {

/// Returns the port.
int listen_on_loopback(int listener) {
  auto address = std::bit_cast<sockaddr>(sockaddr_in{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}});
  socklen_t size = sizeof address;
  if (::bind(listener, &address, size) != 0 || ::listen(listener, SOMAXCONN) != 0 ||
      ::getsockname(listener, &address, &size) != 0) {
    throw std::runtime_error("Cannot listen on loopback.");
  }
  return ntohs(std::bit_cast<sockaddr_in>(address).sin_port);
}

Request read_request(int connection) {
  std::string text;
  char letter = 0;
  while (!text.ends_with("\r\n\r\n") && ::read(connection, &letter, 1) == 1) text += letter;
  std::erase(text, '\r');

  Request request;
  std::istringstream lines(text);
  std::string name;
  std::string value;
  lines >> request.method >> request.path >> value >> std::ws;
  while (std::getline(lines, name, ':') && std::getline(lines >> std::ws, value)) {
    std::ranges::transform(name, name.begin(), [](unsigned char capital) { return std::tolower(capital); });
    request.headers[name] = value;
  }
  return request;
}

}  // namespace

LocalHub::LocalHub(std::map<std::string, std::string> files)
    : files_(std::move(files)),
      listener_(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)),
      url_(fmt::format("http://127.0.0.1:{}", listen_on_loopback(listener_))),
      thread_([this] {
        for (int connection = 0; (connection = ::accept4(listener_, nullptr, nullptr, SOCK_CLOEXEC)) >= 0;) {
          serve(connection);
          ::close(connection);
        }
      }) {}

LocalHub::~LocalHub() {
  ::shutdown(listener_, SHUT_RDWR);
  thread_.join();
  ::close(listener_);
}

std::string LocalHub::etag(const std::string& content) {
  Hasher hasher;
  hasher.add(content);
  return hasher.digest();
}

void LocalHub::meddle(Meddler meddler) {
  const std::scoped_lock lock(mutex_);
  meddler_ = std::move(meddler);
}

std::vector<Request> LocalHub::take_requests() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(requests_, {});
}

void LocalHub::serve(int connection) {
  const Request request = read_request(connection);
  Reply reply = answer(request);
  {
    const std::scoped_lock lock(mutex_);
    requests_.push_back(request);
    if (meddler_) meddler_(request, reply);
  }
  std::string text =
      fmt::format("HTTP/1.1 {} Reply\r\nConnection: close\r\nContent-Length: {}\r\n", reply.status, reply.body.size());
  for (const auto& [name, value] : reply.headers) text += fmt::format("{}: {}\r\n", name, value);
  text += "\r\n" + (request.method == "GET" ? reply.body.substr(0, reply.cut_after) : "");
  ::send(connection, text.data(), text.size(), MSG_NOSIGNAL);
}

Reply LocalHub::answer(const Request& request) const {
  if (!request.path.starts_with("/owner/model/resolve/")) return {.status = 401};
  const auto file = files_.find(request.path.substr(request.path.rfind('/') + 1));
  if (file == files_.end()) return {404, {{"X-Error-Code", "EntryNotFound"}, {"X-Repo-Commit", kCommit}}};

  const std::string& content = file->second;
  Reply reply{200, {{"X-Repo-Commit", kCommit}, {"ETag", "W/\"" + etag(content) + "\""}}, content};
  if (const auto range = request.headers.find("range"); range != request.headers.end()) {
    const std::size_t first = std::stoul(range->second.substr(range->second.find('=') + 1));
    reply.status = 206;
    reply.headers["Content-Range"] = fmt::format("bytes {}-{}/{}", first, content.size() - 1, content.size());
    reply.body.erase(0, first);
  }
  return reply;
}

}  // namespace trainyard::testing
