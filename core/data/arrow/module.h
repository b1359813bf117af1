#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

// What trainyard-arrow.so offers. Arrow's libraries are large and may be absent, so nothing links them but this module.

namespace trainyard {

/// Its views last until the sink returns.
struct ArrowRow {
  std::string json;  ///< An object.
  /// By column, the bytes of files that the row holds: in a binary column, or as the datasets library's audio and
  /// images.
  std::map<std::string, std::string_view> files;
  std::string_view features;  ///< The JSON in which the datasets library describes the columns, if it does.
  double fraction = 0;        ///< Of the file, that has been read.
};

using ArrowRowSink = std::function<void(ArrowRow row)>;

/// Reads a Parquet file, an Arrow file or an Arrow stream, whichever it is. Sets `failure` to Arrow's reason if it
/// cannot. What `sink` throws passes through.
extern "C" [[gnu::visibility("default")]] void trainyard_read_arrow(const std::string& path, const ArrowRowSink& sink,
                                                                    std::string& failure);

}  // namespace trainyard
