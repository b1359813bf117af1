#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "base/progress.h"
#include "hub/http.h"

namespace trainyard {

/// The server is overloaded, or limits the rate of requests.
class ServerBusy : public NetworkError {
 public:
  ServerBusy(const std::string& message, const HttpResponse& response);

  /// How long it asks to be left alone.
  [[nodiscard]] std::optional<std::chrono::seconds> pause() const { return pause_; }

 private:
  std::optional<std::chrono::seconds> pause_;
};

/// Calls `attempt` until it throws no NetworkError, or has thrown six in a row without raising `gained()`.
void with_retries(const std::function<void()>& attempt, const std::function<std::int64_t()>& gained,
                  const ProgressSink& progress);

}  // namespace trainyard
