#include "data/paths.h"

#include <fmt/format.h>
#include <glob.h>

#include <algorithm>
#include <span>

#include <deque>
#include "base/error.h"
#include "base/files.h"

namespace trainyard {
namespace {

bool is_hidden(const fs::path& path) { return path.filename().string().starts_with('.'); }

template <typename List>
std::vector<fs::path> sorted_listing(const fs::path& folder, const List& list) {
  std::vector<fs::path> paths;
  try {
    list(paths);
  } catch (const fs::filesystem_error& error) {
    throw FileError(error.path1().empty() ? folder : error.path1(),
                    fmt::format("Cannot read all of this: {}.", error.code().message()));
  }
  std::ranges::sort(paths);
  return paths;
}

/// Leading folders that exist are taken literally, since a recipe's own folder may be called "tests [old]".
std::string glob_pattern(const fs::path& source) {
  fs::path folder = source.parent_path();
  while (folder.has_relative_path() && !fs::is_directory(folder)) folder = folder.parent_path();
  std::string pattern;
  for (const char letter : folder.string()) {
    if (std::string_view("*?[\\").find(letter) != std::string_view::npos) pattern += '\\';
    pattern += letter;
  }
  return pattern + source.string().substr(folder.string().size());
}

std::vector<fs::path> matches(const std::string& key, const fs::path& source) {
  if (fs::exists(source)) return {source};
  const std::string name = source.string();
  if (name.find("**") != std::string::npos) {
    throw SettingError(key, fmt::format("** is not supported in {}. Name a folder to read every file below it.", name));
  }
  glob_t found{};
  std::vector<fs::path> paths;
  if (::glob(glob_pattern(source).c_str(), GLOB_NOSORT, nullptr, &found) == 0) {
    for (const char* path : std::span(found.gl_pathv, found.gl_pathc)) paths.emplace_back(path);
  }
  ::globfree(&found);
  if (paths.empty()) {
    const bool is_glob = name.find_first_of("*?") != std::string::npos;
    throw SettingError(key, fmt::format("{} {}.", is_glob ? "No file matches" : "There is no file or folder", name));
  }
  std::ranges::sort(paths);  // Not by glob, whose order follows the locale.
  return paths;
}

}  // namespace

std::string extension(const fs::path& path) {
  std::string text = path.extension().string();
  std::ranges::transform(text, text.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return text;
}

bool is_folder(const fs::path& path) {
  std::error_code unreadable;
  return fs::is_directory(path, unreadable);
}

std::vector<fs::path> entries_of(const fs::path& folder) {
  return sorted_listing(folder, [&](std::vector<fs::path>& paths) {
    for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
      if (!is_hidden(entry.path())) paths.push_back(entry.path());
    }
  });
}

std::vector<fs::path> files_below(const fs::path& folder) {
  return sorted_listing(folder, [&](std::vector<fs::path>& paths) {
    // A link into a tree that is read anyway would give its files twice, and one to a folder above would never end.
    std::vector trees = {fs::canonical(folder)};
    const auto is_new_tree = [&](const fs::path& link) {
      const fs::path target = fs::canonical(link);
      const auto overlaps = [&](const fs::path& tree) {
        const auto [ours, theirs] = std::ranges::mismatch(tree, target);
        return ours == tree.end() || theirs == target.end();
      };
      if (std::ranges::any_of(trees, overlaps)) return false;
      trees.push_back(target);
      return true;
    };
    for (std::deque waiting = {folder}; !waiting.empty(); waiting.pop_front()) {
      for (fs::path& entry : entries_of(waiting.front())) {
        if (!is_folder(entry)) {
          paths.push_back(std::move(entry));
        } else if (!fs::is_symlink(entry) || is_new_tree(entry)) {
          waiting.push_back(std::move(entry));
        }
      }
    }
  });
}

std::vector<fs::path> expand_sources(const std::string& key, const std::vector<fs::path>& sources) {
  if (sources.empty()) throw SettingError(key, "Name a data file, a folder or a glob.");
  std::vector<fs::path> paths;
  try {
    for (const fs::path& source : sources) std::ranges::copy(matches(key, source), std::back_inserter(paths));
  } catch (const fs::filesystem_error& error) {
    throw SettingError(key, fmt::format("Cannot read {}: {}.", error.path1().string(), error.code().message()));
  }
  return paths;
}

}  // namespace trainyard
