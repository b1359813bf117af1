#include "hub/environment.h"

#include <algorithm>
#include <charconv>
#include <fstream>
#include <sstream>

#include "base/files.h"
#include "base/system.h"
#include "base/user_folders.h"

namespace trainyard {
namespace {

std::optional<std::string> first_set(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (auto value = environment(name)) return value;
  }
  return std::nullopt;
}

fs::path path_or(std::initializer_list<const char*> names, const fs::path& fallback) {
  const auto value = first_set(names);
  if (!value) return fallback;
  return value->starts_with("~/") ? home_folder() / value->substr(2) : fs::absolute(*value);
}

bool is_on(std::initializer_list<const char*> names) {
  std::string value = first_set(names).value_or("");
  std::ranges::transform(value, value.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

std::chrono::seconds timeout(const char* name) {
  constexpr double kDefaultSeconds = 10;
  constexpr double kLongestSeconds = 24 * 3600;  // People write huge numbers for "never", and libcurl rejects those.
  const std::string text = environment(name).value_or("");
  double seconds = 0;
  std::from_chars(text.data(), std::to_address(text.end()), seconds);
  return std::chrono::seconds(static_cast<int>(seconds >= 1 ? std::min(seconds, kLongestSeconds) : kDefaultSeconds));
}

/// The first word only, so that a stray line break cannot reach a request's headers.
std::optional<std::string> read_token(const fs::path& hub_home) {
  if (is_on({"HF_HUB_DISABLE_IMPLICIT_TOKEN"})) return std::nullopt;
  std::string token;
  if (std::istringstream(first_set({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}).value_or("")) >> token) return token;
  if (std::ifstream(path_or({"HF_TOKEN_PATH"}, hub_home / "token")) >> token) return token;
  return std::nullopt;
}

}  // namespace

HubEnvironment HubEnvironment::read() {
  const fs::path hub_home = path_or({"HF_HOME"}, path_or({"XDG_CACHE_HOME"}, home_folder() / ".cache") / "huggingface");
  std::string endpoint = environment("HF_ENDPOINT").value_or("https://huggingface.co");
  while (endpoint.ends_with('/')) endpoint.pop_back();
  return {.cache = path_or({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, hub_home / "hub"),
          .endpoint = endpoint,
          .token = read_token(hub_home),
          .offline = is_on({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}),
          .lookup_timeout = timeout("HF_HUB_ETAG_TIMEOUT"),
          .download_timeout = timeout("HF_HUB_DOWNLOAD_TIMEOUT")};
}

}  // namespace trainyard
