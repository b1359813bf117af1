#include "infer/transcribe.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace trainyard {

GenerateRequest speech_request(const SpeechFormat& format, std::span<const float> waveform, GenerateOptions options) {
  std::vector<Token> prompt(format.audio_tokens(std::ssize(waveform)));
  std::ranges::copy(format.prompt_tokens(), std::back_inserter(prompt));
  return {.prompt = std::move(prompt),
          .options = std::move(options),
          .features = compute_features(waveform, format.features),
          .feature_rows = format.features.rows(std::ssize(waveform))};
}

std::vector<GenerateRequest> speech_requests(const MicroBatch& samples, const GenerateOptions& options) {
  const std::int64_t all_rows = std::reduce(samples.feature_rows.begin(), samples.feature_rows.end());
  std::vector<GenerateRequest> requests;
  auto features = samples.features.begin();
  std::int64_t first = 0;
  for (std::size_t sample = 0; sample < samples.lengths.size(); ++sample) {
    const std::int64_t last = *std::ranges::lower_bound(samples.loss_rows, first);
    const std::int64_t rows = samples.feature_rows[sample];
    const auto features_end = features + rows * (std::ssize(samples.features) / all_rows);
    requests.push_back({.prompt = {samples.ids.begin() + first, samples.ids.begin() + last + 1},
                        .options = options,
                        .features = {features, features_end},
                        .feature_rows = rows});
    features = features_end;
    first += samples.lengths[sample];
  }
  return requests;
}

}  // namespace trainyard
