#include "libraries/search.h"

#include <algorithm>
#include <fstream>
#include <set>
#include <sstream>

#include "base/files.h"
#include "base/system.h"
#include "base/user_folders.h"
#include "built_with.h"

namespace trainyard {
namespace {

std::vector<fs::path> entries_of(const fs::path& folder) {
  std::error_code unreadable;
  std::vector<fs::path> entries(fs::directory_iterator(folder, unreadable), {});
  std::ranges::sort(entries);
  return entries;
}

std::vector<fs::path> prefixes() {
  std::vector<fs::path> found = {fetched_environment()};
  for (const char* variable : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    if (const auto prefix = environment(variable)) found.emplace_back(*prefix);
  }
  std::istringstream path(environment("PATH").value_or(""));
  for (std::string folder; std::getline(path, folder, ':');) {
    // A relative entry would load code from wherever the user happens to be.
    if (folder.starts_with('/')) found.push_back((fs::path(folder) / "..").lexically_normal());
  }
  std::ifstream conda(home_folder() / ".conda/environments.txt");
  for (std::string prefix; std::getline(conda, prefix);) {
    if (prefix.starts_with('/')) found.emplace_back(prefix.substr(0, prefix.find_last_not_of(" \t\r") + 1));
  }
  for (const char* parent : {".pyenv/versions", ".virtualenvs"}) {
    std::ranges::move(entries_of(home_folder() / parent), std::back_inserter(found));
  }
  found.insert(found.end(), {home_folder() / ".venv", home_folder() / ".local", "/usr/local", "/usr"});
  return found;
}

}  // namespace

fs::path fetched_environment() { return cache_folder() / (std::string("venv-torch-") + built_with::kTorch); }

fs::path remembered_link(const std::string& package) { return config_folder() / package; }

std::vector<fs::path> package_in(const fs::path& prefix, const std::string& package) {
  std::vector<fs::path> found;
  for (const fs::path& python : entries_of(prefix / "lib")) {
    if (!python.filename().string().starts_with("python3")) continue;
    for (const char* site : {"site-packages", "dist-packages"}) {
      if (std::error_code unreadable; fs::is_directory(python / site / package, unreadable)) {
        found.push_back(python / site / package);
      }
    }
  }
  return found;
}

std::optional<fs::path> find_package(const std::string& package, const std::function<bool(const fs::path&)>& accepts) {
  std::set<fs::path> seen;
  const auto first_of = [&](const std::vector<fs::path>& folders) -> std::optional<fs::path> {
    for (const fs::path& folder : folders) {
      std::error_code absent;
      fs::path real = fs::canonical(folder, absent);
      if (!absent && seen.insert(real).second && accepts(real)) return real;
    }
    return std::nullopt;
  };
  if (auto found = first_of({sibling_path(package), remembered_link(package)})) return found;
  for (const fs::path& prefix : prefixes()) {
    if (auto found = first_of(package_in(prefix, package))) return found;
  }
  return std::nullopt;
}

}  // namespace trainyard
