#include "sample_details.h"

#include <algorithm>
#include <cmath>

#include "data/image_samples.h"
#include "data/speech_samples.h"
#include "data/text_samples.h"

namespace trainyard::cli {
namespace {

constexpr std::int64_t kMostBins = 40;
constexpr std::int64_t kMostColumns = 600;

/// The length of `bytes` without a character that they leave unfinished.
std::size_t whole_characters(const std::string& bytes) {
  for (std::size_t back = 1; back <= std::min<std::size_t>(3, bytes.size()); ++back) {
    const auto byte = static_cast<unsigned char>(bytes[bytes.size() - back]);
    if (byte < 0x80) break;
    if (byte < 0xC0) continue;
    const std::size_t needed = byte >= 0xF0 ? 4 : byte >= 0xE0 ? 3 : 2;
    return needed > back ? bytes.size() - back : bytes.size();
  }
  return bytes.size();
}

/// One for each token. A character that spans several belongs to the last of them.
std::vector<std::string> pieces_of(const TextFormat& format, std::span<const Token> ids) {
  std::vector<std::string> pieces;
  std::string pending;
  for (std::size_t i = 0; i < ids.size(); ++i) {
    pending += format.decode(ids.subspan(i, 1));
    const std::size_t whole = i + 1 == ids.size() ? pending.size() : whole_characters(pending);
    pieces.push_back(pending.substr(0, whole));
    pending.erase(0, whole);
  }
  return pieces;
}

/// The least and the greatest value in each stretch.
Json outline_of(std::span<const float> waveform) {
  const std::int64_t columns = std::min(kMostColumns, std::ssize(waveform));
  Json outline = Json::array();
  for (std::int64_t column = 0; column < columns; ++column) {
    const auto edge = [&](std::int64_t at) { return waveform.begin() + at * std::ssize(waveform) / columns; };
    const auto [least, most] = std::minmax_element(edge(column), edge(column + 1));
    outline.push_back({std::round(*least * 1e4) / 1e4, std::round(*most * 1e4) / 1e4});
  }
  return outline;
}

/// Columns of log-mel bins from the lowest up, with 0 for the clip's quietest and 255 for its loudest.
Json spectrogram_of(std::span<const float> waveform) {
  const FeatureSettings settings{.real_length = true};
  std::vector<float> rows;
  for (std::size_t start = 0; start < waveform.size(); start += kWhisperSamples) {
    const auto part = waveform.subspan(start, std::min<std::size_t>(kWhisperSamples, waveform.size() - start));
    std::ranges::copy(compute_features(part, settings), std::back_inserter(rows));
  }
  Json columns = Json::array();
  if (rows.empty()) return columns;
  const auto [least, most] = std::ranges::minmax(rows);
  const std::int64_t count = std::ssize(rows) / settings.width();
  const std::int64_t shown = std::min(count, kMostColumns);
  for (std::int64_t column = 0; column < shown; ++column) {
    Json bins = Json::array();
    for (const float value : std::span(rows).subspan(column * count / shown * settings.width(), settings.width())) {
      bins.push_back(std::lround(255 * (value - least) / std::max(most - least, 1e-6F)));
    }
    columns.push_back(std::move(bins));
  }
  return columns;
}

Json details_of(const Dataset& dataset, const TextFormat& format, std::int64_t stored) {
  return {{"pieces", pieces_of(format, dataset.as<TextSamples>().sample(stored).input_ids)}};
}

Json details_of(const Dataset& /*dataset*/, const ImageFormat& format, std::int64_t /*stored*/) {
  return {{"side", format.side}};
}

Json details_of(const Dataset& dataset, const SpeechFormat& format, std::int64_t stored) {
  const auto& samples = dataset.as<SpeechSamples>();
  const Clip clip = samples.clip(stored);
  const std::vector<float> waveform = samples.waveform(stored);
  const std::int64_t audio = format.audio_tokens(clip.samples);
  const LabelledTokens sample = samples.sample(stored);
  std::vector<std::string> pieces = pieces_of(format.text, std::span(sample.input_ids).subspan(audio));
  pieces.insert(pieces.begin(), audio, "");
  return {{"pieces", pieces},
          {"audio_tokens", audio},
          {"transcript", clip.transcript.value_or("")},
          {"waveform", outline_of(waveform)},
          {"spectrogram", spectrogram_of(waveform)}};
}

Json length_histogram(const Dataset& dataset) {
  const std::int64_t width = (dataset.longest() + kMostBins - 1) / kMostBins;
  std::vector<std::int64_t> counts((dataset.longest() + width - 1) / width);
  for (std::int64_t index = 0; index < dataset.size(); ++index) ++counts.at((dataset.length(index) - 1) / width);
  return {{"bin_width", width}, {"counts", counts}, {"longest", dataset.longest()}};
}

}  // namespace

Json sample_details(const Job& job, std::int64_t index) {
  const SampleOrigin origin = job.train.origin(index);
  Json json = {{"sample", index + 1}, {"file", origin.file}, {"line", origin.line}};
  const auto details = [&](const auto& format) { return details_of(job.train, format, job.train.stored_index(index)); };
  json.update(std::visit(details, job.model.format));
  return json;
}

Json data_overview(const Job& job) {
  Json json = {{"samples", job.train.size()}, {"summary", job.train.summary()}};
  if (const auto* format = std::get_if<ImageFormat>(&job.model.format)) {
    json["classes"] = {{"names", format->classes}, {"counts", job.train.as<ImageSamples>().class_sizes()}};
  } else {
    json["lengths"] = length_histogram(job.train);
  }
  json["rows"]["train"] = to_json(job.train.report());
  if (!job.recipe.data.validation.empty()) json["rows"]["validation"] = to_json(job.validation->report());
  return json;
}

}  // namespace trainyard::cli
