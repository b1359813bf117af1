#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "audio/decode.h"
#include "data/cache/cache_entry.h"
#include "modalities/speech/clips/clip_files.h"

namespace trainyard {

/// A CSV, Parquet or Arrow file of utterances. It is copied once into the data cache, which gives random access to its
/// embedded audio.
class ClipTable {
 public:
  struct Row {
    std::int64_t line = 0;
    std::string error;  ///< Empty unless the row is unreadable.
    Json fields;
    bool holds_audio = false;
    std::int64_t offset = 0;  ///< In audio().
    std::int64_t bytes = 0;
  };

  /// Throws InputError.
  ClipTable(const ClipFile& file, const ProgressSink& progress);

  void for_each_row(const std::function<void(const Row&)>& take) const;
  [[nodiscard]] ByteSource audio() const;

 private:
  std::shared_ptr<const CacheEntry> entry_;
};

}  // namespace trainyard
