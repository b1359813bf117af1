#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>

#include "base/error.h"
#include "base/hash.h"
#include "modalities/speech/clips/clip_files.h"
#include "modalities/speech/clips/clip_index.h"
#include "modalities/speech/speech_modality.h"
#include "modalities/speech/speech_samples.h"
#include "recipe/recipe.h"

namespace trainyard {
namespace {

/// Increment this when the sample files change, or how a clip becomes a sample.
constexpr int kCacheVersion = 2;

std::string describe_features(const SpeechFormat& format) {
  const FeatureSettings& features = format.features;
  return json_line({features.kind, features.mel_bins, features.real_length, features.normalize, features.cmvn.shift,
                    features.cmvn.scale, format.stack, format.prompt_tokens()});
}

/// Why a readable clip is left out.
enum class LengthProblem : std::uint8_t { kMinSeconds, kMaxSeconds, kWhisperWindow, kNoAudioToken, kMaxLength };

std::string describe(LengthProblem problem, const DataSettings& data) {
  switch (problem) {
    case LengthProblem::kMinSeconds:
      return fmt::format("shorter than data.min_seconds, {} s", data.min_seconds);
    case LengthProblem::kMaxSeconds:
      return fmt::format("longer than data.max_seconds, {} s", data.max_seconds);
    case LengthProblem::kWhisperWindow:
      return "longer than Whisper's 30 s window";
    case LengthProblem::kNoAudioToken:
      return "too short for one audio token";
    default:
      return fmt::format("of more tokens than data.max_length, {}", data.max_length);
  }
}

/// Sorts the clips into samples, bad ones, and those of the wrong length.
class SampleSelector {
 public:
  SampleSelector(const Clips& clips, const SpeechFormat& format, const DataSettings& data, const fs::path& folder)
      : clips_(&clips),
        format_(&format),
        data_(&data),
        records_(folder / SpeechSamples::kRecords),
        replies_(folder / SpeechSamples::kReplies),
        bad_(clips.index().errors()),
        source_sizes_(clips.files().back().source + 1) {
    const std::vector<Token> prompt = format.prompt_tokens();
    prompt_tokens_ = std::ssize(prompt);
    for (const Token id : prompt) largest_token_ = std::max(largest_token_, id);
    fingerprint_.add(describe_features(format));
  }

  void consider(std::int64_t index) {
    const Clip clip = clips_->clip(index);
    if (!clip.transcript || clip.transcript->empty()) {
      bad_.add(clip.note(clip.transcript ? "The transcript is empty." : "The utterance has audio but no transcript."));
      return;
    }
    const std::vector<Token> reply = format_->reply_tokens(*clip.transcript);
    const std::int64_t length = format_->audio_tokens(clip.samples) + prompt_tokens_ + std::ssize(reply);
    if (const std::optional<LengthProblem> problem = length_problem(clip.samples, length)) {
      left_out_[*problem].add({clip.file, clip.line, clip.key});
      return;
    }
    const ClipPlace place = clips_->index().at(index).place;
    track_shard(place.file);
    ++source_sizes_[clips_->files()[place.file].source];
    records_.add({index, clip.samples, replies_.size(), std::ssize(reply)});
    replies_.add_all(reply);
    tokens_ += length;
    longest_ = std::max(longest_, length);
    largest_token_ = std::max(largest_token_, std::ranges::max(reply));
    fingerprint_.add(
        fmt::format("{} {} {} {};", place.hash, place.span.first, place.span.frames, fmt::join(reply, " ")));
  }

  /// Returns the cache entry's metadata.
  Json finish() {
    records_.finish();
    replies_.finish();
    shard_ends_.push_back(records_.size());
    // Separate files are as fast to read in any order, so they are shuffled like text.
    if (!has_shards_) shard_ends_.clear();
    fingerprint_.add(json_line(shard_ends_));
    Json left_out = Json::array();
    for (const auto& [problem, tally] : left_out_) left_out.push_back(Json::array({problem, to_json(tally)}));
    return {{"tokens", tokens_},         {"longest", longest_},           {"largest_token", largest_token_},
            {"shard_ends", shard_ends_}, {"source_sizes", source_sizes_}, {"fingerprint", fingerprint_.digest()},
            {"bad", to_json(bad_)},      {"left_out", left_out}};
  }

 private:
  [[nodiscard]] std::optional<LengthProblem> length_problem(std::int64_t samples, std::int64_t length) const {
    const double seconds = static_cast<double>(samples) / kSampleRate;
    if (seconds < data_->min_seconds) return LengthProblem::kMinSeconds;
    if (data_->max_seconds != kAutomatic && seconds > data_->max_seconds) return LengthProblem::kMaxSeconds;
    if (format_->features.kind == FeatureSettings::Kind::kWhisper && samples > kWhisperSamples) {
      return LengthProblem::kWhisperWindow;
    }
    if (format_->audio_tokens(samples) == 0) return LengthProblem::kNoAudioToken;
    if (data_->max_length != kAutomatic && length > data_->max_length) return LengthProblem::kMaxLength;
    return std::nullopt;
  }

  /// Records shard boundaries before the next sample. A list counts as several shards, so that its clips are spread
  /// over the epoch.
  void track_shard(std::int64_t file) {
    constexpr std::int64_t kClipsPerListShard = 1000;
    const bool is_shard = clips_->files()[file].kind == ClipFile::Kind::kShard;
    const std::int64_t so_far = records_.size() - (shard_ends_.empty() ? 0 : shard_ends_.back());
    if (so_far > 0 && (file != last_file_ || (!is_shard && so_far == kClipsPerListShard))) {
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
  std::map<LengthProblem, RowTally> left_out_;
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
    constexpr std::int64_t kClipsPerReport = 1000;
    SampleSelector selection(clips, format, data, folder);
    for (std::int64_t index = 0; index < clips.size(); ++index) {
      if (progress && index % kClipsPerReport == 0) progress({"Tokenizing the transcripts", index, clips.size()});
      selection.consider(index);
    }
    return selection.finish();
  };
  return CacheEntry::open(key, build, progress);
}

std::string left_out_notice(const std::string& reason, const RowTally& tally) {
  constexpr std::int64_t kNamed = 3;
  std::vector<std::string> names;
  for (const RowNote& note : tally.first) {
    if (std::ssize(names) < kNamed) names.push_back(fmt::format("{} in {}", note.text, note.file));
  }
  return fmt::format("Left out {} utterance{} {}: {}{}.", tally.count, tally.count == 1 ? "" : "s", reason,
                     fmt::join(names, ", "),
                     tally.count > kNamed ? fmt::format(" and {} more", tally.count - kNamed) : "");
}

/// Returns the tally that check_lost_rows() reads for this reason, or null if the recipe set the limit itself.
RowTally* tally_for(LengthProblem problem, const DataSettings& data, RowReport& report) {
  if (problem == LengthProblem::kMaxSeconds || problem == LengthProblem::kMaxLength) return &report.dropped;
  return problem == LengthProblem::kMinSeconds && data.min_seconds != DataSettings().min_seconds ? nullptr
                                                                                                 : &report.wrong_length;
}

}  // namespace

LoadedSamples SpeechModality::load(const Recipe& recipe, const std::string& key, const std::vector<fs::path>& sources,
                                   const ProgressSink& progress) const {
  Clips clips = Clips::open(key, sources, progress, recipe.data.encoding);
  CacheEntry entry = select_samples(clips, format(), recipe.data, progress);

  LoadedSamples loaded{.source_ends = entry.metadata().at("source_sizes")};
  std::partial_sum(loaded.source_ends.begin(), loaded.source_ends.end(), loaded.source_ends.begin());
  RowReport& report = loaded.report;
  report.read = clips.size() + clips.index().errors().count;
  report.malformed = tally_from(entry.metadata().at("bad"));
  const std::int64_t bad = report.malformed.count;
  if (bad > 0) loaded.notices.push_back(skipped_notice(report.malformed, "utterance"));
  if (static_cast<double>(bad) / static_cast<double>(report.read) > recipe.data.max_bad_share) {
    throw SettingError(
        key,
        fmt::format(
            "{} of {} utterances are bad, which is more than data.max_bad_share, {}. Fix them, or raise that limit. {}",
            bad, report.read, recipe.data.max_bad_share, loaded.notices.front()));
  }
  for (const Json& left_out : entry.metadata().at("left_out")) {
    const auto problem = left_out.at(0).get<LengthProblem>();
    const RowTally tally = tally_from(left_out.at(1));
    loaded.notices.push_back(left_out_notice(describe(problem, recipe.data), tally));
    RowTally* all = tally_for(problem, recipe.data, report);
    if (all == nullptr) continue;
    for (const RowNote& note : tally.first)
      all->add({note.file, note.line, note.text + " is " + describe(problem, recipe.data)});
    all->count += tally.count - std::ssize(tally.first);
  }
  std::ranges::move(clips.split_notices(), std::back_inserter(loaded.notices));
  const auto samples = std::make_shared<const SpeechSamples>(std::move(clips), format(), std::move(entry));
  loaded.samples = samples;
  loaded.origin = [samples](std::int64_t index) { return samples->clip(index).origin(); };
  return loaded;
}

}  // namespace trainyard
