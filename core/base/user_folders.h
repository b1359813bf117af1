#pragma once

#include <filesystem>

// Trainyard's per-user folders, which follow the XDG base directory specification. They may not exist yet.

namespace trainyard {

std::filesystem::path home_folder();

/// For files that can be downloaded or computed again. $TRAINYARD_CACHE overrides it.
std::filesystem::path cache_folder();
std::filesystem::path config_folder();
std::filesystem::path state_folder();

}  // namespace trainyard
