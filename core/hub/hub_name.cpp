#include "hub/hub_name.h"

#include <algorithm>

namespace trainyard {
namespace {

constexpr std::string_view kFolderPrefix = "models--";

bool has(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

bool is_name_part(std::string_view part) {
  const auto is_word = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; };
  return !part.empty() && is_word(part.front()) && is_word(part.back()) &&
         std::ranges::all_of(part, [&](char letter) { return is_word(letter) || letter == '-' || letter == '.'; }) &&
         !has(part, "--") && !has(part, "..");
}

bool is_repository(std::string_view name) {
  const std::size_t slash = name.find('/');
  if (slash == std::string_view::npos) return is_name_part(name);
  return is_name_part(name.substr(0, slash)) && is_name_part(name.substr(slash + 1));
}

bool is_revision(const std::string& revision) {
  const std::string enclosed = "/" + revision + "/";
  return !has(enclosed, "//") && !has(enclosed, "/.") && !has(revision, "..") &&
         revision.find_first_of("~^:?*[\\\x7f") == std::string::npos &&
         std::ranges::all_of(revision, [](unsigned char letter) { return letter > ' '; });
}

}  // namespace

std::optional<HubName> HubName::parse(std::string_view text) {
  const std::size_t at = text.find('@');
  HubName name{.repository = std::string(text.substr(0, at))};
  if (at != std::string_view::npos) name.revision = text.substr(at + 1);
  if (!is_repository(name.repository) || !is_revision(name.revision)) return std::nullopt;
  return name;
}

std::optional<HubName> HubName::of_snapshot(const std::filesystem::path& folder) {
  std::string repository = folder.parent_path().parent_path().filename();
  if (folder.parent_path().filename() != "snapshots" || !repository.starts_with(kFolderPrefix)) return std::nullopt;
  repository.erase(0, kFolderPrefix.size());
  if (const std::size_t dashes = repository.find("--"); dashes != std::string::npos) repository.replace(dashes, 2, "/");
  return parse(repository + "@" + folder.filename().string());
}

bool HubName::is_commit_hash() const {
  constexpr std::size_t kDigits = 40;
  return revision.size() == kDigits && revision.find_first_not_of("0123456789abcdef") == std::string::npos;
}

std::string HubName::cache_folder() const {
  std::string name = repository;
  if (const std::size_t slash = name.find('/'); slash != std::string::npos) name.replace(slash, 1, "--");
  return std::string(kFolderPrefix) + name;
}

}  // namespace trainyard
