#pragma once

#include <filesystem>

// Where Trainyard keeps what belongs to the user and to no one run, by the XDG rules. The folders may not exist yet.

namespace trainyard {

std::filesystem::path home_folder();

/// What can be fetched or computed again. $TRAINYARD_CACHE, where that is set.
std::filesystem::path cache_folder();
std::filesystem::path config_folder();
std::filesystem::path state_folder();

}  // namespace trainyard
