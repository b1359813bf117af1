#include "data/io/paths.h"

#include <fmt/format.h>
#include <glob.h>

#include <algorithm>
#include <deque>
#include <set>
#include <span>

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
                    fmt::format("Cannot list this folder: {}.", error.code().message()));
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
  std::ranges::sort(paths);  // glob's own order depends on the locale.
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

std::vector<fs::path> files_below(const fs::path& folder, const std::function<bool(const fs::path&)>& is_skipped) {
  return sorted_listing(folder, [&](std::vector<fs::path>& paths) {
    const fs::path root = fs::canonical(folder);
    std::set<fs::path> seen;
    // Symlinks are visited last, so that a folder is listed under its real name if it has one here.
    for (std::deque<fs::path> waiting{folder}; !waiting.empty(); waiting.pop_back()) {
      const fs::path next = waiting.back();
      const fs::path real = fs::canonical(next);
      const bool leads_up = real != root && std::ranges::mismatch(real, root).in1 == real.end();
      if (leads_up || !seen.insert(real).second) continue;
      for (const fs::path& entry : entries_of(next)) {
        if (!is_folder(entry)) {
          paths.push_back(entry);
        } else if (!is_skipped || !is_skipped(entry)) {
          waiting.insert(fs::is_symlink(entry) ? waiting.begin() : waiting.end() - 1, entry);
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

fs::path glob_root(fs::path source) {
  for (std::error_code absent; source.has_relative_path() && !fs::exists(source, absent);)
    source = source.parent_path();
  return source;
}

}  // namespace trainyard
