#include "modalities/speech/speech_modality.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/random.h"
#include "modalities/common/tokens.h"
#include "modalities/speech/speech_samples.h"

namespace trainyard {
namespace {

constexpr std::int64_t kMaxColumns = 600;

/// Returns the minimum and maximum of each column of a waveform plot.
Json waveform_envelope(std::span<const float> waveform) {
  const std::int64_t columns = std::min(kMaxColumns, std::ssize(waveform));
  Json outline = Json::array();
  for (std::int64_t column = 0; column < columns; ++column) {
    const auto edge = [&](std::int64_t at) { return waveform.begin() + at * std::ssize(waveform) / columns; };
    const auto [low, high] = std::minmax_element(edge(column), edge(column + 1));
    outline.push_back({std::round(*low * 1e4) / 1e4, std::round(*high * 1e4) / 1e4});
  }
  return outline;
}

/// Returns columns of log-mel bins, lowest first, scaled so that the clip's minimum is 0 and its maximum 255.
Json spectrogram_of(std::span<const float> waveform) {
  const FeatureSettings settings{.real_length = true};
  std::vector<float> rows;
  for (std::size_t start = 0; start < waveform.size(); start += kWhisperSamples) {
    const auto part = waveform.subspan(start, std::min<std::size_t>(kWhisperSamples, waveform.size() - start));
    std::ranges::copy(compute_features(part, settings), std::back_inserter(rows));
  }
  Json columns = Json::array();
  if (rows.empty()) return columns;
  const auto [low, high] = std::ranges::minmax(rows);
  const std::int64_t count = std::ssize(rows) / settings.width();
  const std::int64_t shown = std::min(count, kMaxColumns);
  for (std::int64_t column = 0; column < shown; ++column) {
    Json bins = Json::array();
    for (const float value : std::span(rows).subspan(column * count / shown * settings.width(), settings.width())) {
      bins.push_back(std::lround(255 * (value - low) / std::max(high - low, 1e-6F)));
    }
    columns.push_back(std::move(bins));
  }
  return columns;
}

double seconds_of(const Clip& clip) { return static_cast<double>(clip.samples) / kSampleRate; }

std::uint64_t audio_hash(const ClipPlace& place) {
  return RandomKey(place.hash).with(place.span.first).with(place.span.frames).bits();
}

}  // namespace

void SpeechModality::check_recipe(const CheckContext& context) const {
  if (!context.recipe.generate.prompts.empty()) {
    throw SettingError("generate.prompts",
                       "A speech run transcribes validation clips instead of answering prompts. Remove this setting.");
  }
  if (context.model.has_frozen(ModelPart::kProjector) && !has_trained_adapter_) {
    context.notices.emplace_back(
        "The audio adapter is frozen at random weights. Set model.audio.adapter to load trained weights.");
  }
}

void SpeechModality::check_dataset(const CheckContext& context, const Dataset& dataset, const std::string& key) const {
  const Token largest = dataset.as<SpeechSamples>().largest_token();
  if (largest >= context.model.decoder().vocab_size) {
    throw SettingError(key, fmt::format("A sample holds the token id {}, which the model does not know. Use the "
                                        "model's own tokenizer.",
                                        largest));
  }
  check_context_length(context, dataset.longest(), key);
}

void SpeechModality::check_lost_rows(const DataSettings& data, const RowReport& rows,
                                     const std::function<bool(const char*)>& is_stated) const {
  if (data.on_bad_row == BadRowPolicy::kError && is_many_rows(rows.wrong_length.count, rows)) {
    throw SettingError(
        "data.train",
        fmt::format("{} of {} clips would be left out for their length. {}. Change the clips or that limit, or set "
                    "data.on_bad_row=skip to leave them out.",
                    rows.wrong_length.count, rows.read, rows.wrong_length.first.front().message()));
  }
  if (is_stated("data.max_seconds") || is_stated("data.max_length") || !is_many_rows(rows.dropped.count, rows)) return;
  throw SettingError("data.max_seconds",
                     fmt::format("{} of {} clips are longer than {} s or {} tokens, and would be left out. "
                                 "Split them, raise this setting to keep them, or set it to {} to leave them out.",
                                 rows.dropped.count, rows.read, data.max_seconds, data.max_length, data.max_seconds));
}

RowKeys SpeechModality::row_keys(const Dataset& dataset, std::int64_t sample) const {
  const IndexedClip clip = dataset.as<SpeechSamples>().indexed_clip(dataset.stored_index(sample));
  const std::uint64_t audio = audio_hash(clip.place);
  return {audio, RandomKey(audio).with(clip.transcript.value_or("")).bits()};
}

void SpeechModality::visit_rows(const Recipe& /*recipe*/, const std::string& /*key*/, const Dataset& dataset,
                                std::span<const std::int64_t> samples, RowDetail /*detail*/,
                                const RowVisitor& visit) const {
  for (const std::int64_t sample : samples) {
    const IndexedClip clip = dataset.as<SpeechSamples>().indexed_clip(dataset.stored_index(sample));
    const std::string transcript = clip.transcript.value_or("");
    // Two shards may use one key for different clips. A segment of a longer recording has no file of its own.
    visit(sample,
          {.prompt = clip.key,
           .reference = transcript,
           .media = clip.place.span.first == 0 ? clip.audio_file : "",
           .fields = {{"key", clip.key}, {"text", transcript}, {"audio", hash_digits(audio_hash(clip.place))}}});
  }
}

SamplePreview SpeechModality::preview(const Dataset& dataset, std::int64_t index) const {
  const auto& samples = dataset.as<SpeechSamples>();
  const Clip clip = samples.clip(dataset.stored_index(index));
  LabelledTokens sample = samples.sample(dataset.stored_index(index));
  const std::int64_t audio = format().audio_tokens(clip.samples);
  for (auto* tokens : {&sample.input_ids, &sample.labels}) tokens->erase(tokens->begin(), tokens->begin() + audio);

  std::vector<SamplePreview::Span> spans = loss_spans(format().text, sample);
  spans.insert(spans.begin(),
               SamplePreview::Span{fmt::format("[{:.2f} s of audio as {} tokens]", seconds_of(clip), audio)});
  return {fmt::format("{}, {} tokens; the loss is on the {} between ⟦ and ⟧", clip.key, dataset.length(index),
                      dataset.supervised_tokens(index)),
          spans};
}

Json SpeechModality::sample_json(const Dataset& dataset, std::int64_t index) const {
  const auto& samples = dataset.as<SpeechSamples>();
  const Clip clip = samples.clip(dataset.stored_index(index));
  const LabelledTokens sample = samples.sample(dataset.stored_index(index));
  return {{"input_ids", sample.input_ids}, {"labels", sample.labels}, {"key", clip.key}, {"seconds", seconds_of(clip)}};
}

Json SpeechModality::sample_details(const Dataset& dataset, std::int64_t index) const {
  const std::int64_t stored = dataset.stored_index(index);
  const auto& samples = dataset.as<SpeechSamples>();
  const Clip clip = samples.clip(stored);
  const std::vector<float> waveform = samples.waveform(stored);
  const std::int64_t audio = format().audio_tokens(clip.samples);
  const LabelledTokens sample = samples.sample(stored);
  std::vector<std::string> pieces = token_pieces(format().text, std::span(sample.input_ids).subspan(audio));
  pieces.insert(pieces.begin(), audio, "");
  return {{"pieces", pieces},
          {"audio_tokens", audio},
          {"transcript", clip.transcript.value_or("")},
          {"waveform", waveform_envelope(waveform)},
          {"spectrogram", spectrogram_of(waveform)}};
}

Json SpeechModality::distribution(const Dataset& dataset) const { return length_distribution(dataset); }

}  // namespace trainyard
