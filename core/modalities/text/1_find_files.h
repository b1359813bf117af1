#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "data/io/rows.h"
#include "recipe/choices.h"

// Stage 1 of the text pipeline (see text_modality.h): from the paths in data.train or data.validation to files.

namespace trainyard {

/// Which rows to take from a file whose rows have a split column.
enum class WantedRows : std::uint8_t { kAll, kTraining, kHeldOut };

struct DataFile {
  std::filesystem::path path;
  FileFormat format = FileFormat::kJsonLines;
  std::size_t source = 0;  ///< Which entry of data.train or data.validation it came from.
  WantedRows rows = WantedRows::kAll;
};

/// Tells a file's format from its name. Throws SettingError for `key`.
DataFile identify_data_file(const std::string& key, const std::filesystem::path& path);

/// Returns the files that the setting `key` names, in order. Those in a folder or glob are sorted by name, and files of
/// other splits are left out with a notice. Throws SettingError.
std::vector<DataFile> find_data_files(const Recipe& recipe, const std::string& key, std::vector<std::string>& notices);

}  // namespace trainyard
