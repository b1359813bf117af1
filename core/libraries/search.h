#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

// LibTorch and Arrow are too large to ship, so they are taken from the Python packages that the user has. No Python is
// run to find them.

namespace trainyard {

/// The Python environment that `trainyard setup` fills, and that ./dev builds with.
std::filesystem::path fetched_environment();

/// The link through which `trainyard setup --use` remembers a package's folder.
std::filesystem::path remembered_link(const std::string& package);

/// The package's folders in a Python environment or another prefix.
std::vector<std::filesystem::path> package_in(const std::filesystem::path& prefix, const std::string& package);

/// The first of its copies that `suits`, which is asked about each once: beside the programs, remembered, fetched, in
/// an active environment, and in the usual places. It looks no further, since those may lie on a slow network disk.
std::optional<std::filesystem::path> find_package(const std::string& package,
                                                  const std::function<bool(const std::filesystem::path&)>& suits);

}  // namespace trainyard
