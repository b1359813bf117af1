#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

// Finds installed Python packages without running Python. LibTorch and Arrow are too large to ship, so they are taken
// from the user's packages.

namespace trainyard {

/// The Python environment that `trainyard setup` installs into, and that ./dev builds with.
std::filesystem::path fetched_environment();

/// The symlink in which `trainyard setup --use` stores a package's folder.
std::filesystem::path remembered_link(const std::string& package);

/// Returns the package's folders in a Python environment or another install prefix.
std::vector<std::filesystem::path> package_in(const std::filesystem::path& prefix, const std::string& package);

/// Returns the first copy of the package for which `accepts` is true. It looks beside the programs, at
/// remembered_link(), in fetched_environment(), in an active environment and in the usual places, in that order. It
/// stops at the first match, since later places may be on a slow network disk.
std::optional<std::filesystem::path> find_package(const std::string& package,
                                                  const std::function<bool(const std::filesystem::path&)>& accepts);

}  // namespace trainyard
