#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "data/speech_format.h"
#include "parallel/executor.h"

namespace trainyard {

/// Adds a sample that ends where its transcript would begin. The clip must be long enough for one audio token.
void append_prompt(MicroBatch& prompts, const SpeechFormat& format, std::span<const float> waveform);

/// The samples without their transcripts.
MicroBatch prompts_of(const MicroBatch& samples);

/// Each prompt's text, by transformers' beam search with MooER's length penalty. One beam is greedy. Every rank must
/// make the call, the stages of a pipeline with the same prompts, and it may have none.
std::vector<std::string> transcribe(Executor& executor, const TextFormat& format, const MicroBatch& prompts,
                                    std::int64_t beams, std::int64_t max_new_tokens);

}  // namespace trainyard
