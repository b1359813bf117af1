#include "hub/environment.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <fstream>
#include <regex>
#include <sstream>

#include "base/files.h"
#include "base/system.h"
#include "base/user_folders.h"
#include "hub/http.h"

namespace trainyard {
namespace {

std::optional<std::string> first_set(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (auto value = environment(name)) return value;
  }
  return std::nullopt;
}

constexpr const char* kHub = "https://huggingface.co";

/// Like Python's expandvars: replaces $NAME and ${NAME}, and leaves unset variables as they are.
std::string expand_variables(const std::string& text) {
  static const std::regex kVariable(R"(\$(?:(\w+)|\{([^}]*)\}))");
  std::string result;
  auto rest = text.begin();
  for (std::smatch found; std::regex_search(rest, text.end(), found, kVariable); rest = found[0].second) {
    const char* value = std::getenv((found.str(1) + found.str(2)).c_str());
    result += found.prefix().str() + (value != nullptr ? std::string(value) : found.str());
  }
  return result.append(rest, text.end());
}

fs::path path_or(std::initializer_list<const char*> names, const fs::path& fallback) {
  const auto value = first_set(names);
  if (!value) return fallback;
  const bool is_at_home = *value == "~" || value->starts_with("~/");
  return fs::absolute(expand_variables(is_at_home ? home_folder().string() + value->substr(1) : *value));
}

bool is_enabled(std::initializer_list<const char*> names) {
  std::string value = first_set(names).value_or("");
  std::ranges::transform(value, value.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

std::chrono::seconds timeout(const char* name) {
  constexpr double kDefaultSeconds = 10;
  constexpr double kMaxSeconds = 24 * 3600;  // People write huge numbers for "never", and libcurl rejects those.
  const std::string text = environment(name).value_or("");
  double seconds = 0;
  std::from_chars(text.data(), std::to_address(text.end()), seconds);
  return std::chrono::seconds(static_cast<int>(seconds >= 1 ? std::min(seconds, kMaxSeconds) : kDefaultSeconds));
}

/// Reads only the first word, so that a stray newline cannot end up in a request header.
std::optional<std::string> read_token(const fs::path& hub_home) {
  if (is_enabled({"HF_HUB_DISABLE_IMPLICIT_TOKEN"})) return std::nullopt;
  std::string token;
  if (std::istringstream(first_set({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}).value_or("")) >> token) return token;
  if (std::ifstream(path_or({"HF_TOKEN_PATH"}, hub_home / "token")) >> token) return token;
  return std::nullopt;
}

}  // namespace

HubEnvironment HubEnvironment::read() {
  const fs::path hub_home = path_or({"HF_HOME"}, path_or({"XDG_CACHE_HOME"}, home_folder() / ".cache") / "huggingface");
  std::string endpoint = environment("HF_ENDPOINT").value_or(kHub);
  while (endpoint.ends_with('/')) endpoint.pop_back();
  return {.cache = path_or({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, hub_home / "hub"),
          .endpoint = endpoint,
          .token = read_token(hub_home),
          .offline = is_enabled({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}),
          .lookup_timeout = timeout("HF_HUB_ETAG_TIMEOUT"),
          .download_timeout = timeout("HF_HUB_DOWNLOAD_TIMEOUT")};
}

std::string HubEnvironment::redacted_endpoint() const {
  // Avoids the URL parser, because the password must also be removed from a malformed URL.
  const std::size_t login_end = endpoint.rfind('@');
  if (login_end == std::string::npos) return endpoint;
  const std::size_t scheme_end = endpoint.find("://");
  return endpoint.substr(0, scheme_end < login_end ? scheme_end + 3 : 0) + endpoint.substr(login_end + 1);
}

bool HubEnvironment::trusts(const std::string& url) const {
  const Origin target = Origin::of(url);
  const Origin own = Origin::of(endpoint);
  const bool is_upgrade = own.port == "80" && target == Origin{"https", own.host, "443"};
  return !target.host.empty() &&
         (target == own || is_upgrade || target == Origin::of(kHub) || target == Origin::of("https://hf.co"));
}

}  // namespace trainyard
