#pragma once

#include <filesystem>
#include <vector>

namespace trainyard {

/// Loads `libraries` in order and then a module of ours that needs them, all for good, and returns its function
/// `entry`. Loaded first and by their paths, they are the ones that it gets. Throws std::runtime_error with the
/// loader's reason.
void* load_entry(const std::vector<std::filesystem::path>& libraries, const char* module, const char* entry);

}  // namespace trainyard
