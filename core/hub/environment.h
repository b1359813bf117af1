#pragma once

#include <chrono>
#include <filesystem>
#include <optional>
#include <string>

namespace trainyard {

/// The settings in the HF_* environment variables, interpreted as huggingface_hub does.
struct HubEnvironment {
  std::filesystem::path cache;
  std::string endpoint;  ///< No trailing slash. May contain a password, so messages use redacted_endpoint().
  std::optional<std::string> token;
  bool offline = false;
  std::chrono::seconds lookup_timeout{};    ///< The read timeout for metadata requests.
  std::chrono::seconds download_timeout{};  ///< The read timeout for downloads.

  static HubEnvironment read();

  [[nodiscard]] std::string redacted_endpoint() const;
  /// Whether the token may be sent to `url`: only to the endpoint, or to huggingface.co, where a mirror may redirect.
  [[nodiscard]] bool trusts(const std::string& url) const;
};

}  // namespace trainyard
