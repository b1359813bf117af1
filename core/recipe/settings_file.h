#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace trainyard {

constexpr std::int64_t kMaxSettingsBytes = 4'000'000;

/// Reads the text of a recipe or an imported config. Throws FileError if it is unreadable or exceeds kMaxSettingsBytes.
std::string read_settings_file(const std::filesystem::path& file);

}  // namespace trainyard
