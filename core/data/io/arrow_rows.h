#pragma once

#include <filesystem>
#include <functional>

#include "data/io/arrow_module.h"
#include "data/io/rows.h"

namespace trainyard {

/// Reads the rows of a Parquet or Arrow file, through a module that is loaded on first use. Throws FileError.
void read_arrow(const std::filesystem::path& path, const ArrowRowSink& sink);

/// Like read_arrow, but passes each row on as JSON text.
void read_arrow_rows(const std::filesystem::path& path, const RowSink& sink,
                     const std::function<void(double)>& progress);

}  // namespace trainyard
