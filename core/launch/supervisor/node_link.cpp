#include "launch/supervisor/node_link.h"

#include <fmt/format.h>

#include <thread>

#include "base/messages.h"
#include "base/stopwatch.h"
#include "launch/ranks/ranks.h"

namespace trainyard {
namespace {

constexpr std::size_t kMaxMessageBytes = 1U << 22U;
constexpr std::chrono::seconds kHandshakeTimeout{30};

std::optional<Handshake> handshake_from(const Json& json) {
  try {
    Handshake handshake{json.at("node").get<int>(), json.at("nodes").get<int>(), json.at("host").get<std::string>(),
                        json.at("request")};
    if (json.at("error").is_object()) handshake.error = error_from(json.at("error"));
    if (handshake.node > 0 && handshake.node < handshake.nodes && handshake.request.is_object()) return handshake;
    return std::nullopt;
  } catch (const Json::exception&) {
    return std::nullopt;
  }
}

}  // namespace

std::optional<Json> NodeLink::peek() {
  while (unread_.find('\n') == std::string::npos) {
    const std::optional<std::string> more = closed_ ? std::nullopt : socket_.receive();
    closed_ = !more || unread_.size() > kMaxMessageBytes;
    if (closed_) return std::make_optional<Json>();
    if (more->empty()) return std::nullopt;
    unread_ += *more;
  }
  const Json message = Json::parse(unread_.substr(0, unread_.find('\n')), nullptr, false);
  return std::make_optional(message.is_object() ? message : Json());
}

Json NodeLink::take(Clock::time_point deadline) {
  while (!peek() && Clock::now() < deadline) std::this_thread::sleep_for(kPollInterval);
  Json message = peek().value_or(Json());
  if (!message.is_null()) unread_.erase(0, unread_.find('\n') + 1);
  return message;
}

Json Handshake::to_json() const {
  return {{"node", node},
          {"nodes", nodes},
          {"host", host},
          {"request", request},
          {"error", error ? trainyard::to_json(*error) : Json()}};
}

std::string Handshake::name() const { return fmt::format("Node {} ({})", node, host); }

std::vector<Peer> NodeListener::accept_nodes() {
  while (std::optional<Socket> socket = listener_.accept()) {
    pending_.push_back({NodeLink(std::move(*socket)), Clock::now() + kHandshakeTimeout});
  }
  std::vector<Peer> arrived;
  for (Connection& connection : std::exchange(pending_, {})) {
    if (!connection.link.peek()) {
      if (Clock::now() < connection.deadline) pending_.push_back(std::move(connection));
    } else if (std::optional<Handshake> handshake = handshake_from(connection.link.take())) {
      arrived.push_back({std::move(*handshake), std::move(connection.link)});
    }
  }
  return arrived;
}

}  // namespace trainyard
