#include "hub/retries.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <thread>

namespace trainyard {
namespace {

using namespace std::chrono_literals;

constexpr unsigned kRetries = 5;
/// Twice the hub's rate-limit window.
constexpr std::chrono::seconds kMaxPause = 10min;

/// The hub's header reads `"resolvers";r=0;t=55`: no requests remain for 55 seconds.
std::optional<std::chrono::seconds> time_to_reset(std::string limit) {
  std::erase(limit, ' ');
  constexpr std::string_view kSpent = ";r=0;t=";
  const std::size_t at = limit.find(kSpent);
  if (at == std::string::npos) return std::nullopt;
  const std::string_view digits = std::string_view(limit).substr(at + kSpent.size());
  unsigned seconds = 0;
  if (std::from_chars(digits.begin(), digits.end(), seconds).ec != std::errc()) return std::nullopt;
  return std::chrono::seconds(seconds);
}

void wait_for_server(const ServerBusy& busy, unsigned failures, const ProgressSink& progress) {
  if (busy.pause() > kMaxPause) {
    throw NetworkError(fmt::format("{}, and the server asks to wait {} s", busy.what(), busy.pause()->count()));
  }
  std::chrono::seconds pause = std::min<std::chrono::seconds>(1s * (1U << failures), 8s);
  // The server rounds the time down.
  if (busy.pause()) pause = *busy.pause() + 1s;
  const std::string task = fmt::format("Waiting {} s for the hub ({})", pause.count(), busy.what());
  for (const auto end = std::chrono::steady_clock::now() + pause; std::chrono::steady_clock::now() < end;) {
    if (progress) progress({.task = task});
    std::this_thread::sleep_for(100ms);
  }
}

}  // namespace

ServerBusy::ServerBusy(const std::string& message, const HttpResponse& response)
    : NetworkError(message), pause_(time_to_reset(response.header("ratelimit"))) {
  if (response.status != 429 || !pause_) pause_ = response.retry_after;
}

void with_retries(const std::function<void()>& attempt, const std::function<std::int64_t()>& bytes_received,
                  const ProgressSink& progress) {
  std::int64_t best = bytes_received();
  for (unsigned failures = 0;; ++failures) {
    try {
      attempt();
      return;
    } catch (const NetworkError& error) {
      if (const std::int64_t now = bytes_received(); now > best) {
        best = now;
        failures = 0;
      }
      if (failures == kRetries) throw;
      if (const auto* busy = dynamic_cast<const ServerBusy*>(&error)) {
        wait_for_server(*busy, failures, progress);
      } else {
        std::this_thread::sleep_for(100ms * (1U << failures));
      }
    }
  }
}

}  // namespace trainyard
