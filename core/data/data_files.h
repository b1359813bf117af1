#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace trainyard {

enum class FileFormat : std::uint8_t { kJsonLines, kJson, kCsv, kText, kArrow };

struct DataFile {
  std::filesystem::path path;
  FileFormat format = FileFormat::kJsonLines;
  std::size_t source = 0;  ///< The entry of the setting that named it.
};

/// The files that `sources` name, in their order; those of a folder or a glob by name. Throws SettingError under `key`.
std::vector<DataFile> find_data_files(const std::string& key, const std::vector<std::filesystem::path>& sources);

}  // namespace trainyard
