#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "base/progress.h"
#include "hub/http.h"

namespace trainyard {

/// The server is overloaded or is rate-limiting requests.
class ServerBusy : public NetworkError {
 public:
  ServerBusy(const std::string& message, const HttpResponse& response);

  /// How long the server asks the client to wait.
  [[nodiscard]] std::optional<std::chrono::seconds> pause() const { return pause_; }

 private:
  std::optional<std::chrono::seconds> pause_;
};

/// Retries `attempt` on NetworkError with exponential backoff. Gives up after six failures in a row during which
/// `bytes_received()` did not grow.
void with_retries(const std::function<void()>& attempt, const std::function<std::int64_t()>& bytes_received,
                  const ProgressSink& progress);

}  // namespace trainyard
