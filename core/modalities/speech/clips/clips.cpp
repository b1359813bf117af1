#include "modalities/speech/clips/clips.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <list>
#include <mutex>

#include "base/error.h"
#include "base/hash.h"
#include "modalities/speech/clips/clip_catalog.h"
#include "modalities/speech/clips/clip_table.h"
#include "modalities/speech/clips/tar.h"

namespace trainyard {

struct Clips::Store {
  Store(const std::string& key, const std::vector<fs::path>& sources, const ProgressSink& progress,
        const std::string& encoding)
      : splits(key), files(find_clip_files(splits, sources, encoding)), index(index_clips(files, progress)) {
    const RowTally rows = tally_from(index.metadata().at("other_splits"));
    if (rows.count > 0)
      splits.record_left_out(fmt::format("{}:{}", rows.first[0].file, rows.first[0].line), rows.count);
  }

  /// Keeps the most recently used shards and tables open.
  ByteSource shard(std::int64_t number) {
    constexpr std::size_t kMaxOpen = 32;
    const std::scoped_lock lock(mutex);
    const auto found = std::ranges::find(open, number, &std::pair<std::int64_t, ByteSource>::first);
    if (found != open.end()) {
      open.splice(open.begin(), open, found);
    } else {
      const ClipFile& file = files.at(number);
      open.emplace_front(
          number, file.kind == ClipFile::Kind::kTable ? ClipTable(file, {}).audio() : Tar::open(file.path, {}).bytes);
      if (open.size() > kMaxOpen) open.pop_back();
    }
    return open.front().second;
  }

  ByteSource audio_of(const IndexedClip& clip) {
    if (!clip.audio_file.empty()) return ByteSource::of_file(clip.audio_file);
    const ByteSource tar = shard(clip.place.file);
    if (clip.place.offset + clip.place.bytes <= tar.size) {
      std::string bytes = tar.text(clip.place.offset, clip.place.bytes);
      if (digest_to_number(hash_text(bytes)) == clip.place.hash) return ByteSource::of_memory(std::move(bytes));
    }
    throw InputError("The shard has changed since it was indexed.");
  }

  SplitFilter splits;
  std::vector<ClipFile> files;
  ClipIndex index;
  std::mutex mutex;
  std::list<std::pair<std::int64_t, ByteSource>> open;
};

Clips Clips::open(const std::string& key, const std::vector<fs::path>& sources, const ProgressSink& progress,
                  const std::string& encoding) {
  Clips clips;
  clips.store_ = std::make_shared<Store>(key, sources, progress, encoding);
  if (clips.size() == 0) {
    throw SettingError(key, fmt::format("No utterance is left. {}", fmt::join(clips.notices(), " ")));
  }
  return clips;
}

std::int64_t Clips::size() const { return index().size(); }

Clip Clips::clip(std::int64_t index) const {
  IndexedClip clip = store_->index.at(index);
  return {.key = std::move(clip.key),
          .file = files().at(clip.place.file).path.string(),
          .transcript = std::move(clip.transcript),
          .samples = clip.place.span.samples(),
          .line = clip.place.line};
}

std::vector<float> Clips::waveform(std::int64_t index) const {
  const IndexedClip clip = store_->index.at(index);
  try {
    return decode_audio(store_->audio_of(clip), clip.place.span);
  } catch (const InputError& error) {
    const std::string message = this->clip(index).note(error.what()).message();
    // A missing disk must stop the run: skipping clips as bad would use up the epoch without training.
    const bool in_shard = clip.audio_file.empty();
    std::error_code unreadable;
    if (in_shard ? dynamic_cast<const FileError*>(&error) != nullptr
                 : !fs::exists(fs::absolute(clip.audio_file).parent_path(), unreadable)) {
      throw SettingError("data", message + " Restore the data and resume the run.");
    }
    throw InputError(message);
  }
}

std::vector<std::string> Clips::notices() const {
  std::vector<std::string> messages = store_->splits.notices();
  if (const RowTally errors = index().errors(); errors.count > 0)
    messages.push_back(skipped_notice(errors, "utterance"));
  return messages;
}

std::vector<std::string> Clips::split_notices() const { return store_->splits.notices(); }

const std::vector<ClipFile>& Clips::files() const { return store_->files; }

const ClipIndex& Clips::index() const { return store_->index; }

}  // namespace trainyard
