#pragma once

#include <span>
#include <vector>

#include "infer/generate.h"
#include "modalities/speech/speech_format.h"

// Speech recognition's requests to a TextGenerator. Their prompts end where the transcript would begin.

namespace trainyard {

/// The clip must yield at least one audio token.
GenerateRequest speech_request(const SpeechFormat& format, std::span<const float> waveform, GenerateOptions options);

/// Returns one request for each training sample.
std::vector<GenerateRequest> speech_requests(const MicroBatch& samples, const GenerateOptions& options);

}  // namespace trainyard
