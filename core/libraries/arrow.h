#pragma once

#include <filesystem>
#include <optional>

namespace trainyard {

/// The folder of a pyarrow whose libraries suit trainyard-arrow.so.
std::optional<std::filesystem::path> find_arrow();

/// Loads it and that module, and returns the module's entry. Throws std::runtime_error that says how to get it.
void* load_arrow();

}  // namespace trainyard
