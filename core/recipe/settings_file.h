#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace trainyard {

constexpr std::int64_t kMostSettingsBytes = 4'000'000;

/// The text of a recipe or a config. Throws FileError, also beyond kMostSettingsBytes.
std::string read_settings_file(const std::filesystem::path& file);

}  // namespace trainyard
