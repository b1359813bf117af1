#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>

#include "base/error.h"
#include "base/hash.h"
#include "data/clip_files.h"
#include "data/clip_index.h"
#include "data/loaders.h"
#include "data/speech_samples.h"
#include "recipe/recipe.h"

namespace trainyard {
namespace {

/// Raise it with any change to the samples' files, or to how a clip becomes a sample.
constexpr int kCacheVersion = 2;

std::string describe_features(const SpeechFormat& format) {
  const FeatureSettings& features = format.features;
  return json_line({features.kind, features.mel_bins, features.real_length, features.normalize, features.cmvn.shift,
                    features.cmvn.scale, format.stack, format.prompt_tokens()});
}

/// Why a good clip is left out.
enum class Misfit : std::uint8_t { kMinSeconds, kMaxSeconds, kWhisperWindow, kNoAudioToken, kMaxLength };

std::string describe(Misfit misfit, const DataSettings& data) {
  switch (misfit) {
    case Misfit::kMinSeconds:
      return fmt::format("shorter than data.min_seconds, {} s", data.min_seconds);
    case Misfit::kMaxSeconds:
      return fmt::format("longer than data.max_seconds, {} s", data.max_seconds);
    case Misfit::kWhisperWindow:
      return "longer than the 30 s that Whisper hears";
    case Misfit::kNoAudioToken:
      return "too short for one audio token";
    default:
      return fmt::format("of more tokens than data.max_length, {}", data.max_length);
  }
}

/// Sorts the clips into samples, bad ones, and those of the wrong length.
class Selection {
 public:
  Selection(const Clips& clips, const SpeechFormat& format, const DataSettings& data, const fs::path& folder)
      : clips_(&clips),
        format_(&format),
        data_(&data),
        records_(folder / SpeechSamples::kRecords),
        replies_(folder / SpeechSamples::kReplies),
        bad_(clips.index().faults()),
        source_sizes_(clips.files().back().source + 1) {
    const std::vector<Token> prompt = format.prompt_tokens();
    prompt_tokens_ = std::ssize(prompt);
    for (const Token id : prompt) largest_token_ = std::max(largest_token_, id);
    fingerprint_.add(describe_features(format));
  }

  void consider(std::int64_t index) {
    const Clip clip = clips_->clip(index);
    if (!clip.transcript || clip.transcript->empty()) {
      bad_.add(clip.note(clip.transcript ? "The transcript is empty." : "It has audio but no transcript."));
      return;
    }
    const std::vector<Token> reply = format_->reply_tokens(*clip.transcript);
    const std::int64_t length = format_->audio_tokens(clip.samples) + prompt_tokens_ + std::ssize(reply);
    if (const std::optional<Misfit> misfit = misfit_of(clip.samples, length)) {
      left_out_[*misfit].add({clip.file, clip.line, clip.key});
      return;
    }
    const ClipPlace place = clips_->index().at(index).place;
    note_shard(place.file);
    ++source_sizes_[clips_->files()[place.file].source];
    records_.add({index, clip.samples, replies_.size(), std::ssize(reply)});
    replies_.add_all(reply);
    tokens_ += length;
    longest_ = std::max(longest_, length);
    largest_token_ = std::max(largest_token_, std::ranges::max(reply));
    fingerprint_.add(
        fmt::format("{} {} {} {};", place.hash, place.span.first, place.span.frames, fmt::join(reply, " ")));
  }

  /// Returns the entry's facts.
  Json finish() {
    records_.finish();
    replies_.finish();
    shard_ends_.push_back(records_.size());
    // Single files are read as fast in any order, so they are shuffled as text is.
    if (!has_shards_) shard_ends_.clear();
    fingerprint_.add(json_line(shard_ends_));
    Json left_out = Json::array();
    for (const auto& [misfit, tally] : left_out_) left_out.push_back(Json::array({misfit, to_json(tally)}));
    return {{"tokens", tokens_},         {"longest", longest_},           {"largest_token", largest_token_},
            {"shard_ends", shard_ends_}, {"source_sizes", source_sizes_}, {"fingerprint", fingerprint_.digest()},
            {"bad", to_json(bad_)},      {"left_out", left_out}};
  }

 private:
  [[nodiscard]] std::optional<Misfit> misfit_of(std::int64_t samples, std::int64_t length) const {
    const double seconds = static_cast<double>(samples) / kSampleRate;
    if (seconds < data_->min_seconds) return Misfit::kMinSeconds;
    if (data_->max_seconds != kAutomatic && seconds > data_->max_seconds) return Misfit::kMaxSeconds;
    if (format_->features.kind == FeatureSettings::Kind::kWhisper && samples > kWhisperSamples) {
      return Misfit::kWhisperWindow;
    }
    if (format_->audio_tokens(samples) == 0) return Misfit::kNoAudioToken;
    if (data_->max_length != kAutomatic && length > data_->max_length) return Misfit::kMaxLength;
    return std::nullopt;
  }

  /// Of the next sample. Among shards, a list counts as several, so that its clips are spread over the epoch.
  void note_shard(std::int64_t file) {
    constexpr std::int64_t kClipsOfList = 1000;
    const bool is_shard = clips_->files()[file].kind == ClipFile::Kind::kShard;
    const std::int64_t so_far = records_.size() - (shard_ends_.empty() ? 0 : shard_ends_.back());
    if (so_far > 0 && (file != last_file_ || (!is_shard && so_far == kClipsOfList))) {
      shard_ends_.push_back(records_.size());
    }
    last_file_ = file;
    has_shards_ = has_shards_ || is_shard;
  }

  const Clips* clips_;
  const SpeechFormat* format_;
  const DataSettings* data_;
  ArrayFile<SpeechSamples::Record> records_;
  ArrayFile<Token> replies_;
  RowTally bad_;
  std::map<Misfit, RowTally> left_out_;
  std::vector<std::int64_t> source_sizes_;
  std::vector<std::int64_t> shard_ends_;
  Hasher fingerprint_;
  std::int64_t prompt_tokens_ = 0;
  std::int64_t tokens_ = 0;
  std::int64_t longest_ = 0;
  std::int64_t last_file_ = 0;
  Token largest_token_ = 0;
  bool has_shards_ = false;
};

CacheEntry select_samples(const Clips& clips, const SpeechFormat& format, const DataSettings& data,
                          const ProgressSink& progress) {
  const std::string key =
      hash_text(json_line({"speech", kCacheVersion, clips.index().key(), format.text.fingerprint(),
                           describe_features(format), data.min_seconds, data.max_seconds, data.max_length}));
  const auto build = [&](const fs::path& folder) {
    constexpr std::int64_t kClipsAReport = 1000;
    Selection selection(clips, format, data, folder);
    for (std::int64_t index = 0; index < clips.size(); ++index) {
      if (progress && index % kClipsAReport == 0) progress({"Tokenising the transcripts", index, clips.size()});
      selection.consider(index);
    }
    return selection.finish();
  };
  return CacheEntry::open(key, build, progress);
}

std::string left_out_sentence(const std::string& reason, const RowTally& tally) {
  constexpr std::int64_t kNamed = 3;
  std::vector<std::string> names;
  for (const RowNote& note : tally.first) {
    if (std::ssize(names) < kNamed) names.push_back(fmt::format("{} in {}", note.text, note.file));
  }
  return fmt::format("Left out {} utterance{} {}: {}{}.", tally.count, tally.count == 1 ? "" : "s", reason,
                     fmt::join(names, ", "),
                     tally.count > kNamed ? fmt::format(" and {} more", tally.count - kNamed) : "");
}

/// Where prepare_job() looks for it. Null for a limit that the recipe has clearly stated.
RowTally* tally_for(Misfit misfit, const DataSettings& data, RowReport& report) {
  if (misfit == Misfit::kMaxSeconds || misfit == Misfit::kMaxLength) return &report.dropped;
  return misfit == Misfit::kMinSeconds && data.min_seconds != DataSettings().min_seconds ? nullptr : &report.label_free;
}

}  // namespace

Loaded load_samples(const SpeechFormat& format, const Recipe& recipe, const std::string& key,
                    const std::vector<fs::path>& sources, const ProgressSink& progress) {
  Clips clips = Clips::open(key, sources, progress, recipe.data.encoding);
  CacheEntry entry = select_samples(clips, format, recipe.data, progress);

  Loaded loaded{.source_ends = entry.facts().at("source_sizes")};
  std::partial_sum(loaded.source_ends.begin(), loaded.source_ends.end(), loaded.source_ends.begin());
  RowReport& report = loaded.report;
  report.read = clips.size() + clips.index().faults().count;
  report.malformed = tally_from(entry.facts().at("bad"));
  const std::int64_t bad = report.malformed.count;
  if (bad > 0) loaded.notices.push_back(skip_sentence(report.malformed, "utterance"));
  if (static_cast<double>(bad) / static_cast<double>(report.read) > recipe.data.max_bad_share) {
    throw SettingError(key, fmt::format("{} of {} utterances are bad, which is more than data.max_bad_share, {}. Fix "
                                        "them, or raise that. {}",
                                        bad, report.read, recipe.data.max_bad_share, loaded.notices.front()));
  }
  for (const Json& left_out : entry.facts().at("left_out")) {
    const auto misfit = left_out.at(0).get<Misfit>();
    const RowTally tally = tally_from(left_out.at(1));
    loaded.notices.push_back(left_out_sentence(describe(misfit, recipe.data), tally));
    RowTally* all = tally_for(misfit, recipe.data, report);
    if (all == nullptr) continue;
    for (const RowNote& note : tally.first)
      all->add({note.file, note.line, note.text + " is " + describe(misfit, recipe.data)});
    all->count += tally.count - std::ssize(tally.first);
  }
  std::ranges::move(clips.split_notices(), std::back_inserter(loaded.notices));
  const auto samples = std::make_shared<const SpeechSamples>(std::move(clips), format, std::move(entry));
  loaded.samples = samples;
  loaded.origin = [samples](std::int64_t index) { return samples->clip(index).origin(); };
  return loaded;
}

}  // namespace trainyard
