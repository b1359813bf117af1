#pragma once

#include <chrono>
#include <filesystem>
#include <optional>
#include <string>

namespace trainyard {

/// What Hugging Face's environment variables ask for, read as huggingface_hub reads them.
struct HubEnvironment {
  std::filesystem::path cache;
  std::string endpoint;  ///< With no slash at the end. It may hold a password, so messages take shown_endpoint().
  std::optional<std::string> token;
  bool offline = false;
  std::chrono::seconds lookup_timeout{};    ///< The longest silence while asking about a file.
  std::chrono::seconds download_timeout{};  ///< The longest silence during a download.

  static HubEnvironment read();

  [[nodiscard]] std::string shown_endpoint() const;
  /// Whether `url` may see the token: it is at the endpoint, or at the hub itself, to which a mirror may redirect.
  [[nodiscard]] bool trusts(const std::string& url) const;
};

}  // namespace trainyard
