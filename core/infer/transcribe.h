#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "modalities/speech/speech_format.h"
#include "parallel/executor.h"

// Speech recognition by batched beam search.

namespace trainyard {

/// Appends a clip's prompt, which ends where the transcript would begin. The clip must yield at least one audio token.
void append_prompt(MicroBatch& prompts, const SpeechFormat& format, std::span<const float> waveform);

/// Returns the samples with their transcripts removed.
MicroBatch prompts_of(const MicroBatch& samples);

/// Returns each prompt's transcript, using transformers' beam search with MooER's length penalty. One beam is greedy
/// decoding. Every rank must call this, even with no prompts, and the stages of a pipeline must pass the same prompts.
std::vector<std::string> transcribe(Executor& executor, const TextFormat& format, const MicroBatch& prompts,
                                    std::int64_t beams, std::int64_t max_new_tokens);

}  // namespace trainyard
