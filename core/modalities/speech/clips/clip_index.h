#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "audio/decode.h"
#include "data/cache/array_file.h"
#include "data/cache/cache_entry.h"
#include "data/io/row_report.h"

// An index of utterances, stored as a cache entry. It covers either one shard or a whole split.

namespace trainyard {

/// Increment this when the index's files change, or what is read from shards and lists.
constexpr int kClipIndexVersion = 2;

/// The location of an utterance's audio. Stored in the cache byte for byte.
struct ClipPlace {
  std::int64_t file = 0;    ///< An index into the ClipFiles.
  std::int64_t line = 0;    ///< The line in a list, from 1.
  std::int64_t offset = 0;  ///< Into the decompressed shard, or into a table's embedded audio.
  std::int64_t bytes = 0;   ///< The size at that offset.
  AudioSpan span;
  std::uint64_t hash = 0;  ///< The hash of the audio file's bytes.
};

struct IndexedClip {
  ClipPlace place;
  std::string key;
  std::string audio_file;  ///< Empty if its shard or table holds the audio.
  std::optional<std::string> transcript;
};

/// Converts a Hasher's digest to a number.
std::uint64_t digest_to_number(const std::string& digest);

class ClipIndex {
 public:
  struct Record {
    ClipPlace place;
    std::int64_t texts = 0;  ///< The offset of its key, audio path and transcript, which are concatenated.
    std::int64_t key_bytes = 0;
    std::int64_t file_bytes = 0;
    std::int64_t transcript_bytes = 0;  ///< -1 if there is no transcript.
  };

  explicit ClipIndex(CacheEntry entry);

  [[nodiscard]] const std::string& key() const { return entry_.key(); }
  [[nodiscard]] std::int64_t size() const { return std::ssize(records_); }
  /// Throws std::out_of_range.
  [[nodiscard]] IndexedClip at(std::int64_t index) const;
  /// The utterances that could not be read.
  [[nodiscard]] RowTally errors() const { return tally_from(entry_.metadata().at("faults")); }
  [[nodiscard]] const Json& metadata() const { return entry_.metadata(); }

 private:
  CacheEntry entry_;
  std::span<const Record> records_;
  std::span<const char> texts_;
};

class ClipIndexWriter {
 public:
  explicit ClipIndexWriter(const fs::path& folder);

  void add(const IndexedClip& clip);
  [[nodiscard]] RowTally& errors() { return errors_; }
  /// Returns the cache entry's metadata.
  Json finish();

 private:
  ArrayFile<ClipIndex::Record> records_;
  ArrayFile<char> texts_;
  RowTally errors_;
};

}  // namespace trainyard
