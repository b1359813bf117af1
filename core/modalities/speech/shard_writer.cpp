#include "modalities/speech/shard_writer.h"

#include <archive.h>
#include <archive_entry.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "audio/decode.h"
#include "audio/features.h"
#include "base/error.h"
#include "base/files.h"
#include "data/io/paths.h"
#include "data/io/row_report.h"
#include "modalities/speech/clips/clip_files.h"

namespace trainyard {
namespace {

/// Writes reproducible tar files: no timestamps or owners are recorded.
class TarWriter {
 public:
  explicit TarWriter(const fs::path& path) : file_(File::create(path)) {
    // GNU's format takes a name's bytes as they are, in any locale and at any length.
    check(archive_write_set_format_gnutar(archive_.get()) == ARCHIVE_OK);
    check(archive_write_open_fd(archive_.get(), file_.descriptor()) == ARCHIVE_OK);
  }

  void add(const std::string& name, std::string_view content) {
    const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(archive_entry_new(), archive_entry_free);
    archive_entry_copy_pathname(entry.get(), name.c_str());
    archive_entry_set_mode(entry.get(), AE_IFREG | 0644);
    archive_entry_set_size(entry.get(), std::ssize(content));
    check(archive_write_header(archive_.get(), entry.get()) == ARCHIVE_OK);
    while (!content.empty()) {
      const la_ssize_t written = archive_write_data(archive_.get(), content.data(), content.size());
      check(written > 0);
      content.remove_prefix(written);
    }
  }

  void finish() {
    check(archive_write_close(archive_.get()) == ARCHIVE_OK);
    file_.sync();
    file_.close();
  }

 private:
  void check(bool succeeded) const {
    if (succeeded) return;
    throw std::system_error(archive_errno(archive_.get()), std::generic_category(),
                            "Cannot write " + file_.path().string());
  }

  File file_;
  std::unique_ptr<archive, int (*)(archive*)> archive_{archive_write_new(), archive_write_free};
};

/// A temporary folder next to the destination, deleted unless publish() is called.
class Draft {
 public:
  explicit Draft(const fs::path& folder) : folder_(fs::weakly_canonical(fs::absolute(folder))) {
    if (!folder_.has_filename()) folder_ = folder_.parent_path();
    if (fs::exists(folder_) && (!fs::is_directory(folder_) || !fs::is_empty(folder_))) {
      throw FileError(folder, "This path already exists and is not an empty folder. Name a new or empty folder.");
    }
    fs::create_directories(folder_.parent_path());
    holder_ = folder_.string() + ".draft-XXXXXX";
    if (::mkdtemp(holder_.data()) == nullptr) {
      throw std::system_error(errno, std::generic_category(), "Cannot write in " + folder_.parent_path().string());
    }
    fs::create_directory(path());  // Unlike mkdtemp's folder, it has the default permissions.
  }
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() {
    std::error_code ignored;
    fs::remove_all(holder_, ignored);
  }

  [[nodiscard]] fs::path path() const { return fs::path(holder_) / "shards"; }

  void publish() const {
    fs::rename(path(), folder_);
    sync_folder(folder_.parent_path());
  }

 private:
  fs::path folder_;
  std::string holder_;
};

struct PackedAudio {
  std::string ending;
  std::string bytes;
  std::int64_t samples = 0;
};

class AudioPacker {
 public:
  explicit AudioPacker(fs::path wav_scp) : wav_scp_(std::move(wav_scp)) {}

  /// Decodes even files that are only copied, so that a bad clip is found now and not during a run. Throws InputError.
  PackedAudio pack(const KaldiUtterance& utterance) {
    const fs::path path = listed_path(wav_scp_, utterance.audio);
    const std::string ending = extension(path);
    check_audio_extension(ending);
    std::error_code unreadable;
    if (!fs::is_regular_file(path, unreadable)) throw FileError(path, "There is no such file.");
    const ByteSource bytes = ByteSource::of_file(path);
    if (path != recording_) whole_ = measure_audio(bytes);
    recording_ = path;
    const auto& segment = utterance.segment;
    const std::vector<float> waveform =
        decode_audio(bytes, segment ? whole_.between(segment->start_seconds, segment->end_seconds) : whole_);
    if (segment || !is_audio_extension(ending)) return {".wav", encode_wav(waveform), std::ssize(waveform)};
    return {ending, bytes.text(0, bytes.size), std::ssize(waveform)};
  }

 private:
  fs::path wav_scp_;
  // The most recent recording, cached because its segments are usually consecutive.
  fs::path recording_;
  AudioSpan whole_;
};

void check_key_and_transcript(const KaldiUtterance& utterance) {
  if (utterance.transcript.empty()) throw InputError("The transcript is empty.");
  const fs::path name = utterance.key + ".txt";
  const auto is_hidden = [](const fs::path& part) { return part.string().starts_with('.'); };
  if (name.is_absolute() || std::ranges::any_of(name, is_hidden)) {
    throw InputError(
        "The key names a file in the shard, so it cannot begin with a slash, and no part of it can begin with a dot.");
  }
}

}  // namespace

ShardResult write_shards(const ShardRequest& request, const ProgressSink& progress) {
  const KaldiCorpus corpus = KaldiCorpus::read(request.files);
  const Draft draft(request.folder);
  const std::int64_t total = std::ssize(corpus.utterances);
  ShardResult result{.notices = corpus.notices};
  AudioPacker packer(request.files.wav_scp);
  std::optional<TarWriter> shard;
  std::string list;
  RowTally bad;
  for (const KaldiUtterance& utterance : corpus.utterances) {
    if (progress) progress({"Packing utterances", result.utterances + bad.count, total});
    PackedAudio audio;
    try {
      check_key_and_transcript(utterance);
      audio = packer.pack(utterance);
    } catch (const InputError& error) {
      bad.add({request.files.text.string(), utterance.line, fmt::format("{}: {}", utterance.key, error.what())});
      continue;
    }
    if (!shard) {
      const std::string name = fmt::format("shards_{:09}.tar", result.shards++);
      shard.emplace(draft.path() / name);
      list += name + "\n";
    }
    shard->add(utterance.key + ".txt", utterance.transcript);
    shard->add(utterance.key + audio.ending, audio.bytes);
    result.seconds += static_cast<double>(audio.samples) / kSampleRate;
    if (++result.utterances % request.per_shard == 0) {
      shard->finish();
      shard.reset();
    }
  }
  if (shard) shard->finish();
  if (bad.count > 0) result.notices.push_back(skipped_notice(bad, "utterance"));
  if (bad.count == total || static_cast<double>(bad.count) / static_cast<double>(total) > request.max_bad_share) {
    throw InputError(fmt::format(
        "Nothing was written, since {} of {} utterances are bad. Fix them, or raise --max-bad-share from {}. {}",
        bad.count, total, request.max_bad_share, result.notices.back()));
  }
  replace_file(draft.path() / "data.list", list);
  draft.publish();
  return result;
}

}  // namespace trainyard
