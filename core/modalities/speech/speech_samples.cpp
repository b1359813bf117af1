#include "modalities/speech/speech_samples.h"

#include <fmt/format.h>

#include "base/error.h"
#include "base/format.h"

namespace trainyard {

SpeechSamples::SpeechSamples(Clips clips, SpeechFormat format, CacheEntry entry)
    : clips_(std::move(clips)),
      format_(std::move(format)),
      prompt_(format_.prompt_tokens()),
      entry_(std::move(entry)),
      records_(entry_.array<Record>(kRecords)),
      replies_(entry_.array<Token>(kReplies)) {}

LabelledTokens SpeechSamples::sample(std::int64_t index) const {
  const Record& own = record(index);
  LabelledTokens tokens;
  for (std::int64_t left = format_.audio_tokens(own.samples); left > 0; --left) tokens.append(0, false);
  for (const Token id : prompt_) tokens.append(id, false);
  for (const Token id : replies_.subspan(own.reply_start, own.reply_tokens)) tokens.append(id, true);
  return tokens;
}

std::int64_t SpeechSamples::length(std::int64_t index) const {
  const Record& own = record(index);
  return format_.audio_tokens(own.samples) + std::ssize(prompt_) + own.reply_tokens;
}

std::int64_t SpeechSamples::frames(std::int64_t index) const {
  return format_.features.frames(format_.features.rows(record(index).samples));
}

std::string SpeechSamples::summary(const SampleTotals& totals) const {
  return fmt::format("{} utterances, {} tokens, the longest {}", totals.samples,
                     describe_count(static_cast<double>(totals.tokens)), totals.longest);
}

void SpeechSamples::append_to(MicroBatch& batch, std::int64_t index) const {
  const std::vector<float> features = compute_features(waveform(index), format_.features);
  batch.features.insert(batch.features.end(), features.begin(), features.end());
  batch.feature_rows.push_back(std::ssize(features) / format_.features.width());

  const LabelledTokens tokens = sample(index);
  batch.append_sequence(tokens.input_ids, tokens.labels);
}

const SpeechSamples::Record& SpeechSamples::record(std::int64_t index) const {
  if (index < 0 || index >= size())
    throw TypedError(ErrorKind::kNoSuchSample, fmt::format("There is no sample {}.", index));
  return records_[index];
}

}  // namespace trainyard
