#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "recipe/choices.h"

namespace trainyard {

enum class FileFormat : std::uint8_t { kJsonLines, kJson, kCsv, kText, kArrow };

/// Which of a file's rows are taken, where they have a field that names their split.
enum class WantedRows : std::uint8_t { kAll, kTraining, kHeldOut };

struct DataFile {
  std::filesystem::path path;
  FileFormat format = FileFormat::kJsonLines;
  std::size_t source = 0;  ///< The entry of the setting that named it.
  WantedRows rows = WantedRows::kAll;
};

/// The files that the setting `key` names, in its order; those of a folder or a glob by name, and less those of another
/// split, on which `notices` gets a sentence. Throws SettingError.
std::vector<DataFile> find_data_files(const Recipe& recipe, const std::string& key, std::vector<std::string>& notices);

}  // namespace trainyard
