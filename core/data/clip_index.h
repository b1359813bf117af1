#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "audio/decode.h"
#include "data/array_file.h"
#include "data/cache_entry.h"
#include "data/row_report.h"

// An index of utterances as a cache entry: that of one shard, or of all that a setting names.

namespace trainyard {

/// Raise it with any change to the index's files, or to what is read from shards and lists.
constexpr int kClipIndexVersion = 2;

/// Where an utterance's audio is. Stored as it is.
struct ClipPlace {
  std::int64_t file = 0;    ///< Among the ClipFiles.
  std::int64_t line = 0;    ///< In a list, from 1.
  std::int64_t offset = 0;  ///< In a shard, once that is unpacked, or in the audio that a table holds.
  std::int64_t bytes = 0;   ///< Likewise.
  AudioSpan span;
  std::uint64_t hash = 0;  ///< Of the audio file's bytes.
};

struct IndexedClip {
  ClipPlace place;
  std::string key;
  std::string audio_file;  ///< Empty if its shard or table holds the audio.
  std::optional<std::string> transcript;
};

/// A Hasher's digest as a number.
std::uint64_t hash_number(const std::string& digest);

class ClipIndex {
 public:
  struct Record {
    ClipPlace place;
    std::int64_t texts = 0;  ///< Where its key, audio file and transcript begin, one after another.
    std::int64_t key_bytes = 0;
    std::int64_t file_bytes = 0;
    std::int64_t transcript_bytes = 0;  ///< -1: it has none.
  };

  explicit ClipIndex(CacheEntry entry);

  [[nodiscard]] const std::string& key() const { return entry_.key(); }
  [[nodiscard]] std::int64_t size() const { return std::ssize(records_); }
  /// Throws std::out_of_range.
  [[nodiscard]] IndexedClip at(std::int64_t index) const;
  /// What could not be read.
  [[nodiscard]] RowTally faults() const { return tally_from(entry_.facts().at("faults")); }
  [[nodiscard]] const Json& facts() const { return entry_.facts(); }

 private:
  CacheEntry entry_;
  std::span<const Record> records_;
  std::span<const char> texts_;
};

class ClipIndexWriter {
 public:
  explicit ClipIndexWriter(const fs::path& folder);

  void add(const IndexedClip& clip);
  [[nodiscard]] RowTally& faults() { return faults_; }
  /// Returns the entry's facts.
  Json finish();

 private:
  ArrayFile<ClipIndex::Record> records_;
  ArrayFile<char> texts_;
  RowTally faults_;
};

}  // namespace trainyard
