#pragma once

#include <filesystem>
#include <optional>

// Finds and loads the Arrow libraries, which read Parquet and Arrow files.

namespace trainyard {

/// Returns the folder of a pyarrow package whose libraries are compatible with trainyard-arrow.so.
std::optional<std::filesystem::path> find_arrow();

/// Loads pyarrow's libraries and trainyard-arrow.so, and returns the module's entry point. Throws std::runtime_error,
/// which says how to install pyarrow.
void* load_arrow();

}  // namespace trainyard
