#include "launch/supervisor/node_link.h"

#include <fmt/format.h>

#include <thread>

#include "base/stopwatch.h"
#include "launch/ranks/ranks.h"

namespace trainyard {
namespace {

constexpr std::size_t kLongestMessage = 1U << 22U;
constexpr std::chrono::seconds kTimeToGreet{30};

std::optional<Greeting> greeting_from(const Json& json) {
  try {
    Greeting greeting{json.at("node").get<int>(), json.at("nodes").get<int>(), json.at("host").get<std::string>(),
                      json.at("terms"), json.at("error").get<std::string>()};
    if (greeting.node > 0 && greeting.node < greeting.nodes && greeting.terms.is_object()) return greeting;
    return std::nullopt;
  } catch (const Json::exception&) {
    return std::nullopt;
  }
}

}  // namespace

std::optional<Json> NodeLink::peek() {
  while (unread_.find('\n') == std::string::npos) {
    const std::optional<std::string> more = closed_ ? std::nullopt : socket_.receive();
    closed_ = !more || unread_.size() > kLongestMessage;
    if (closed_) return std::make_optional<Json>();
    if (more->empty()) return std::nullopt;
    unread_ += *more;
  }
  const Json message = Json::parse(unread_.substr(0, unread_.find('\n')), nullptr, false);
  return std::make_optional(message.is_object() ? message : Json());
}

Json NodeLink::take(Clock::time_point deadline) {
  while (!peek() && Clock::now() < deadline) std::this_thread::sleep_for(kTick);
  Json message = peek().value_or(Json());
  if (!message.is_null()) unread_.erase(0, unread_.find('\n') + 1);
  return message;
}

Json Greeting::to_json() const {
  return {{"node", node}, {"nodes", nodes}, {"host", host}, {"terms", terms}, {"error", error}};
}

std::string Greeting::name() const { return fmt::format("Node {} ({})", node, host); }

std::vector<Peer> Door::arrivals() {
  while (std::optional<Socket> socket = listener_.accept()) {
    callers_.push_back({NodeLink(std::move(*socket)), Clock::now() + kTimeToGreet});
  }
  std::vector<Peer> arrived;
  for (Caller& caller : std::exchange(callers_, {})) {
    if (!caller.link.peek()) {
      if (Clock::now() < caller.deadline) callers_.push_back(std::move(caller));
    } else if (std::optional<Greeting> greeting = greeting_from(caller.link.take())) {
      arrived.push_back({std::move(*greeting), std::move(caller.link)});
    }
  }
  return arrived;
}

}  // namespace trainyard
