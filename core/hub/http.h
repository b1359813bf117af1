#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

// A minimal HTTP client over libcurl, for hub downloads.

namespace trainyard {

/// The request did not get a complete response.
class NetworkError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// No connection could be established.
class ConnectionError : public NetworkError {
 public:
  using NetworkError::NetworkError;
};

struct HttpResponse {
  int status = 0;
  std::map<std::string, std::string> headers;  ///< Names in lower case.
  std::string redirect;                        ///< The absolute URL of a redirect, or empty.
  std::optional<std::chrono::seconds> retry_after;

  /// Returns an empty string if the header is missing.
  [[nodiscard]] std::string header(const std::string& name) const;
  [[nodiscard]] bool succeeded() const { return status / 100 == 2; }
};

struct HttpRequest {
  std::string url;
  std::optional<std::string> bearer_token;
  std::chrono::seconds timeout{};
  std::int64_t first_byte = 0;
  /// Receives a successful response's body in chunks, and may throw. If unset, a HEAD request is sent.
  std::function<void(const HttpResponse&, std::string_view)> receive;
};

/// Sends one request. Redirects are not followed, so that the caller decides who gets the token. Throws NetworkError.
HttpResponse send_request(const HttpRequest& request);

/// A URL's scheme, host and port. All are empty if the URL is malformed.
struct Origin {
  std::string scheme;
  std::string host;  ///< In lower case.
  std::string port;  ///< The scheme's default port if the URL has none.

  static Origin of(const std::string& url);
  bool operator==(const Origin&) const = default;
};

/// Whether the URL contains a user name, which libcurl sends with the password as basic auth.
bool has_credentials(const std::string& url);

/// Percent-encodes `text` as one path segment.
std::string escape_for_url(const std::string& text);

}  // namespace trainyard
