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

/// Not even a connection came about.
class Unreachable : public NetworkError {
 public:
  using NetworkError::NetworkError;
};

struct HttpResponse {
  int status = 0;
  std::map<std::string, std::string> headers;  ///< Names in lower case.
  std::string redirect;                        ///< The absolute address that a redirect names.
  std::optional<std::chrono::seconds> retry_after;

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

/// The parts of an address that say who gets a request. All are empty if it is malformed.
struct Origin {
  std::string scheme;
  std::string host;  ///< In lower case.
  std::string port;  ///< The scheme's own if the address names none.

  static Origin of(const std::string& url);
  bool operator==(const Origin&) const = default;
};

/// Whether the address holds a user's name, which libcurl then sends with its password.
bool has_login(const std::string& url);

/// `text` as one part of an address's path.
std::string escape_for_url(const std::string& text);

}  // namespace trainyard
