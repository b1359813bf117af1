#pragma once

#include <filesystem>
#include <vector>

namespace trainyard {

/// Loads `libraries` in order, then the Trainyard `module` that links to them, and returns the module's function
/// `entry`. Loading the libraries first, by path, makes the module bind to those copies. Nothing is ever unloaded.
/// Throws std::runtime_error with the dynamic loader's message.
void* load_entry(const std::vector<std::filesystem::path>& libraries, const char* module, const char* entry);

}  // namespace trainyard
