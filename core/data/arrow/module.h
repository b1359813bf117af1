#pragma once

#include <functional>
#include <string>

// What trainyard-arrow.so offers. Arrow's libraries are large and may be absent, so nothing links them but this module.

namespace trainyard {

/// Takes a row as a JSON object, and the fraction of the file that has been read.
using ArrowRowSink = std::function<void(std::string row, double fraction)>;

/// Reads a Parquet file, an Arrow file or an Arrow stream, whichever it is. Sets `failure` to Arrow's reason if it
/// cannot. What `sink` throws passes through.
extern "C" [[gnu::visibility("default")]] void trainyard_read_arrow(const std::string& path, const ArrowRowSink& sink,
                                                                    std::string& failure);

}  // namespace trainyard
