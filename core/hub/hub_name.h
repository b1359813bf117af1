#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace trainyard {

/// NAME or OWNER/NAME, and after an @ a branch, a tag, a commit or a reference such as refs/pr/1.
struct HubName {
  std::string repository;
  std::string revision = "main";

  /// Empty unless `text` keeps the hub's and git's rules, which also makes both parts safe in a path.
  static std::optional<HubName> parse(std::string_view text);
  /// The repository and commit of a snapshot in a cache, from its path alone, so the snapshot may be gone.
  static std::optional<HubName> of_snapshot(const std::filesystem::path& folder);

  [[nodiscard]] bool names_commit() const;
  [[nodiscard]] std::string text() const { return revision == "main" ? repository : repository + "@" + revision; }
  /// models--OWNER--NAME
  [[nodiscard]] std::string cache_folder() const;
};

}  // namespace trainyard
