#include "data/clip_catalogue.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/hash.h"
#include "data/cache_folder.h"
#include "data/clip_lists.h"
#include "data/clip_table.h"
#include "data/paths.h"
#include "data/shard_index.h"

namespace trainyard {
namespace {

using enum ClipFile::Kind;

/// A JSONL list's rows, as a table gives them.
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
      row.fault = error.what();
    }
    take(row);
    return true;
  });
}

/// Stands for the content of a listed file: there may be millions, too many to read at every start.
std::string stamp_of_row(const fs::path& list, const ClipTable::Row& row) {
  if (row.holds_audio || !row.fault.empty()) return "";
  try {
    const fs::path audio = ListedClip::of_fields(list, row.fields).audio;
    struct stat facts{};
    if (::stat(audio.c_str(), &facts) != 0) return "absent";
    return fmt::format("{}:{}:{}:{}.{}", audio.string(), facts.st_ino, facts.st_size, facts.st_ctim.tv_sec,
                       facts.st_ctim.tv_nsec);
  } catch (const InputError&) {
    return "malformed";
  }
}

std::string cache_key(const std::vector<ClipFile>& files, const ProgressSink& progress) {
  Hasher hasher;
  hasher.add(json_line({"clips", kClipIndexVersion}));
  for (std::int64_t done = 0; const ClipFile& file : files) {
    if (progress) progress({"Looking the audio up in the cache", done++, std::ssize(files)});
    hasher.add(json_line({fs::absolute(file.path).string(), file.kind, file.source, file.encoding, file.rows.key(),
                          content_hash(file.path)}));
    if (file.kind != kList && file.kind != kTable) continue;
    for_each_row(file, progress, [&](const ClipTable::Row& row) { hasher.add(stamp_of_row(file.path, row)); });
  }
  return hasher.digest();
}

class Catalogue {
 public:
  explicit Catalogue(const fs::path& folder) : writer_(folder) {}

  void add_shard(std::int64_t number, const fs::path& shard, const ProgressSink& progress) {
    const ClipIndex index = index_shard(shard, progress);
    for (std::int64_t i = 0; i < index.size(); ++i) {
      IndexedClip clip = index.at(i);
      clip.place.file = number;
      writer_.add(clip);
    }
    const RowTally faults = index.faults();
    for (const RowNote& note : faults.first) writer_.faults().add({shard.string(), 0, note.text});
    writer_.faults().count += faults.count - std::ssize(faults.first);
  }

  void add_rows(std::int64_t number, const ClipFile& file, const ProgressSink& progress) {
    const ByteSource held = file.kind == kTable ? ClipTable(file, progress).audio() : ByteSource();
    for_each_row(file, progress, [&](const ClipTable::Row& row) {
      const ClipPlace place{.file = number, .line = row.line, .offset = row.offset, .bytes = row.bytes};
      std::string key;
      try {
        if (!row.fault.empty()) throw InputError(row.fault);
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
        writer_.faults().add({file.path.string(), row.line, key + error.what()});
      }
    });
  }

  void add_audio(std::int64_t number, const fs::path& audio) {
    try {
      add({.key = audio.stem().string(), .audio = fs::absolute(audio)}, {.file = number});
    } catch (const InputError& error) {
      writer_.faults().add({audio.string(), 0, error.what()});
    }
  }

  Json finish() {
    Json facts = writer_.finish();
    facts["other_splits"] = to_json(other_splits_);
    return facts;
  }

 private:
  void add_held(const ListedClip& listed, ClipPlace place, std::string audio) {
    place.hash = hash_number(hash_text(audio));
    place.span = measure_audio(ByteSource::of_memory(std::move(audio)));
    writer_.add({place, listed.key, "", listed.transcript});
  }

  void add(const ListedClip& listed, ClipPlace place) {
    if (listed.audio != recording_) {
      check_audio_ending(extension(listed.audio));
      std::error_code unreadable;
      if (!fs::is_regular_file(listed.audio, unreadable)) throw FileError(listed.audio, "There is no such file.");
      const AudioSpan whole = measure_audio(ByteSource::of_file(listed.audio));
      hash_ = hash_number(content_hash(listed.audio));
      whole_ = whole;
      recording_ = listed.audio;
    }
    place.span = whole_.between(listed.start_seconds.value_or(0), listed.end_seconds);
    place.hash = hash_;
    writer_.add({place, listed.key, listed.audio.string(), listed.transcript});
  }

  ClipIndexWriter writer_;
  RowTally other_splits_;
  // The last recording, whose segments mostly follow one another.
  fs::path recording_;
  AudioSpan whole_;
  std::uint64_t hash_ = 0;
};

}  // namespace

ClipIndex index_clips(const std::vector<ClipFile>& files, const ProgressSink& progress) {
  const auto build = [&](const fs::path& folder) {
    Catalogue catalogue(folder);
    for (std::int64_t number = 0; number < std::ssize(files); ++number) {
      if (progress) progress({"Indexing the audio", number, std::ssize(files)});
      const ClipFile& file = files[number];
      switch (file.kind) {
        case kShard:
          catalogue.add_shard(number, file.path, progress);
          break;
        case kList:
        case kTable:
          catalogue.add_rows(number, file, progress);
          break;
        case kAudio:
          catalogue.add_audio(number, file.path);
          break;
      }
    }
    return catalogue.finish();
  };
  return ClipIndex(CacheEntry::open(cache_key(files, progress), build, progress));
}

}  // namespace trainyard
