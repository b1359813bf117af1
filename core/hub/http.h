#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

namespace trainyard {

/// No whole answer came.
class NetworkError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct HttpResponse {
  int status = 0;
  std::map<std::string, std::string> headers;  ///< Names in lower case.
  std::string redirect;                        ///< The absolute address that a redirect names.

  /// Empty if there is none.
  [[nodiscard]] std::string header(const std::string& name) const;
  [[nodiscard]] bool succeeded() const { return status / 100 == 2; }
};

struct HttpRequest {
  std::string url;
  std::optional<std::string> bearer_token;
  std::chrono::seconds longest_silence{};
  std::int64_t first_byte = 0;
  /// Gets a successful response's body piece by piece, and may throw. Without it, only the headers are asked for.
  std::function<void(const HttpResponse&, std::string_view)> receive;
};

/// One exchange. Redirects are returned, not followed, so the caller decides who sees the token. Throws NetworkError.
HttpResponse send_request(const HttpRequest& request);

/// `text` as one part of an address's path.
std::string escape_for_url(const std::string& text);

}  // namespace trainyard
