#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

// The interface of trainyard-arrow.so. Arrow's libraries are large and optional, so only this module links them.

namespace trainyard {

/// The views are valid until the sink returns.
struct ArrowRow {
  std::string json;  ///< A JSON object.
  /// Embedded files by column: binary columns, and the datasets library's Audio and Image features.
  std::map<std::string, std::string_view> files;
  std::string_view features;  ///< The datasets library's JSON description of the columns, if any.
  double fraction = 0;        ///< The fraction of the file read so far.
};

using ArrowRowSink = std::function<void(ArrowRow row)>;

/// Reads a Parquet file, an Arrow file or an Arrow stream. On failure, sets `failure` to Arrow's message. Exceptions
/// from `sink` propagate.
extern "C" [[gnu::visibility("default")]] void trainyard_read_arrow(const std::string& path, const ArrowRowSink& sink,
                                                                    std::string& failure);

}  // namespace trainyard
