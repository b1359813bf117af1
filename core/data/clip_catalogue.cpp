#include "data/clip_catalogue.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/hash.h"
#include "data/cache_folder.h"
#include "data/clip_lists.h"
#include "data/paths.h"
#include "data/shard_index.h"

namespace trainyard {
namespace {

using enum ClipFile::Kind;

/// Stands for the content of a listed file: there may be millions, too many to read at every start.
std::string stamp_of_row(const fs::path& list, std::string_view row) {
  try {
    const fs::path audio = ListedClip::parse(list, row).audio;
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
    hasher.add(json_line({fs::absolute(file.path).string(), file.kind, file.source, content_hash(file.path)}));
    if (file.kind != kList) continue;
    for_each_line(file.path, [&](std::int64_t /*line*/, std::string_view row) {
      hasher.add(stamp_of_row(file.path, row));
      return true;
    });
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

  void add_list(std::int64_t number, const fs::path& list) {
    for_each_line(list, [&](std::int64_t line, std::string_view row) {
      std::string key;
      try {
        const ListedClip listed = ListedClip::parse(list, row);
        key = listed.key + ": ";
        add(listed, {.file = number, .line = line});
      } catch (const InputError& error) {
        writer_.faults().add({list.string(), line, key + error.what()});
      }
      return true;
    });
  }

  void add_audio(std::int64_t number, const fs::path& audio) {
    try {
      add({.key = audio.stem().string(), .audio = fs::absolute(audio)}, {.file = number});
    } catch (const InputError& error) {
      writer_.faults().add({audio.string(), 0, error.what()});
    }
  }

  Json finish() { return writer_.finish(); }

 private:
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
          catalogue.add_list(number, file.path);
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
