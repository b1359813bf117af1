#include "modalities/speech/clips/clip_catalog.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/hash.h"
#include "data/cache/cache_folder.h"
#include "data/io/paths.h"
#include "modalities/speech/clips/clip_lists.h"
#include "modalities/speech/clips/clip_table.h"
#include "modalities/speech/clips/shard_index.h"

namespace trainyard {
namespace {

using enum ClipFile::Kind;

/// Visits the rows of a table or a JSONL list in the same form.
void for_each_row(const ClipFile& file, const ProgressSink& progress,
                  const std::function<void(const ClipTable::Row&)>& take) {
  if (file.kind == kTable) {
    ClipTable(file, progress).for_each_row(take);
    return;
  }
  for_each_line(file.path, file.encoding, [&](std::int64_t line, std::string_view text) {
    ClipTable::Row row{.line = line};
    try {
      row.fields = parse_object(text);
    } catch (const InputError& error) {
      row.error = error.what();
    }
    take(row);
    return true;
  });
}

/// Identifies a listed audio file by stat(): there may be millions, too many to hash at every start.
std::string stamp_of_row(const fs::path& list, const ClipTable::Row& row) {
  if (row.holds_audio || !row.error.empty()) return "";
  try {
    const fs::path audio = ListedClip::of_fields(list, row.fields).audio;
    struct stat info{};
    if (::stat(audio.c_str(), &info) != 0) return "absent";
    return fmt::format("{}:{}:{}:{}.{}", audio.string(), info.st_ino, info.st_size, info.st_ctim.tv_sec,
                       info.st_ctim.tv_nsec);
  } catch (const InputError&) {
    return "malformed";
  }
}

std::string cache_key(const std::vector<ClipFile>& files, const ProgressSink& progress) {
  Hasher hasher;
  hasher.add(json_line({"clips", kClipIndexVersion}));
  for (std::int64_t done = 0; const ClipFile& file : files) {
    if (progress) progress({"Checking the cache for the audio", done++, std::ssize(files)});
    hasher.add(json_line({fs::absolute(file.path).string(), file.kind, file.source, file.encoding, file.rows.key(),
                          content_hash(file.path)}));
    if (file.kind != kList && file.kind != kTable) continue;
    for_each_row(file, progress, [&](const ClipTable::Row& row) { hasher.add(stamp_of_row(file.path, row)); });
  }
  return hasher.digest();
}

class Catalog {
 public:
  explicit Catalog(const fs::path& folder) : writer_(folder) {}

  void add_shard(std::int64_t number, const fs::path& shard, const ProgressSink& progress) {
    const ClipIndex index = index_shard(shard, progress);
    for (std::int64_t i = 0; i < index.size(); ++i) {
      IndexedClip clip = index.at(i);
      clip.place.file = number;
      writer_.add(clip);
    }
    const RowTally errors = index.errors();
    for (const RowNote& note : errors.first) writer_.errors().add({shard.string(), 0, note.text});
    writer_.errors().count += errors.count - std::ssize(errors.first);
  }

  void add_rows(std::int64_t number, const ClipFile& file, const ProgressSink& progress) {
    const ByteSource held = file.kind == kTable ? ClipTable(file, progress).audio() : ByteSource();
    for_each_row(file, progress, [&](const ClipTable::Row& row) {
      const ClipPlace place{.file = number, .line = row.line, .offset = row.offset, .bytes = row.bytes};
      std::string key;
      try {
        if (!row.error.empty()) throw InputError(row.error);
        if (file.rows.leaves_out_row(file.path, row.fields, file_named_in(row.fields, clip_columns().files))) {
          other_splits_.add({file.path.string(), row.line});
          return;
        }
        const ListedClip listed = row.holds_audio ? ListedClip::of_held_audio(row.fields, row.line)
                                                  : ListedClip::of_fields(file.path, row.fields);
        key = listed.key + ": ";
        if (row.holds_audio) {
          add_held(listed, place, held.text(row.offset, row.bytes));
        } else {
          add(listed, place);
        }
      } catch (const InputError& error) {
        writer_.errors().add({file.path.string(), row.line, key + error.what()});
      }
    });
  }

  void add_audio(std::int64_t number, const fs::path& audio) {
    try {
      add({.key = audio.stem().string(), .audio = fs::absolute(audio)}, {.file = number});
    } catch (const InputError& error) {
      writer_.errors().add({audio.string(), 0, error.what()});
    }
  }

  Json finish() {
    Json metadata = writer_.finish();
    metadata["other_splits"] = to_json(other_splits_);
    return metadata;
  }

 private:
  void add_held(const ListedClip& listed, ClipPlace place, std::string audio) {
    place.hash = digest_to_number(hash_text(audio));
    place.span = measure_audio(ByteSource::of_memory(std::move(audio)));
    writer_.add({place, listed.key, "", listed.transcript});
  }

  void add(const ListedClip& listed, ClipPlace place) {
    if (listed.audio != recording_) {
      check_audio_extension(extension(listed.audio));
      std::error_code unreadable;
      if (!fs::is_regular_file(listed.audio, unreadable)) throw FileError(listed.audio, "There is no such file.");
      const AudioSpan whole = measure_audio(ByteSource::of_file(listed.audio));
      hash_ = digest_to_number(content_hash(listed.audio));
      whole_ = whole;
      recording_ = listed.audio;
    }
    place.span = whole_.between(listed.start_seconds.value_or(0), listed.end_seconds);
    place.hash = hash_;
    writer_.add({place, listed.key, listed.audio.string(), listed.transcript});
  }

  ClipIndexWriter writer_;
  RowTally other_splits_;
  // The most recent recording, cached because its segments are usually consecutive.
  fs::path recording_;
  AudioSpan whole_;
  std::uint64_t hash_ = 0;
};

}  // namespace

ClipIndex index_clips(const std::vector<ClipFile>& files, const ProgressSink& progress) {
  const auto build = [&](const fs::path& folder) {
    Catalog catalog(folder);
    for (std::int64_t number = 0; number < std::ssize(files); ++number) {
      if (progress) progress({"Indexing the audio", number, std::ssize(files)});
      const ClipFile& file = files[number];
      switch (file.kind) {
        case kShard:
          catalog.add_shard(number, file.path, progress);
          break;
        case kList:
        case kTable:
          catalog.add_rows(number, file, progress);
          break;
        case kAudio:
          catalog.add_audio(number, file.path);
          break;
      }
    }
    return catalog.finish();
  };
  return ClipIndex(CacheEntry::open(cache_key(files, progress), build, progress));
}

}  // namespace trainyard
