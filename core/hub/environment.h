#pragma once

#include <chrono>
#include <filesystem>
#include <optional>
#include <string>

namespace trainyard {

/// What Hugging Face's environment variables ask for, read as huggingface_hub reads them.
struct HubEnvironment {
  std::filesystem::path cache;
  std::string endpoint;  ///< With no slash at the end.
  std::optional<std::string> token;
  bool offline = false;
  std::chrono::seconds lookup_timeout{};    ///< The longest silence while asking about a file.
  std::chrono::seconds download_timeout{};  ///< The longest silence during a download.

  static HubEnvironment read();
};

}  // namespace trainyard
