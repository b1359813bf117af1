#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace trainyard {

/// A hub repo id (NAME or OWNER/NAME) and an optional @REVISION: a branch, tag, commit hash or ref such as refs/pr/1.
struct HubName {
  std::string repository;
  std::string revision = "main";

  /// Returns nullopt unless `text` follows the hub's and git's naming rules, which also make it safe in a path.
  static std::optional<HubName> parse(std::string_view text);
  /// Recovers the repo id and commit from a cached snapshot's path. The folder need not exist.
  static std::optional<HubName> of_snapshot(const std::filesystem::path& folder);

  [[nodiscard]] bool is_commit_hash() const;
  [[nodiscard]] std::string text() const { return revision == "main" ? repository : repository + "@" + revision; }
  /// models--OWNER--NAME
  [[nodiscard]] std::string cache_folder() const;
};

}  // namespace trainyard
