#pragma once

#include <span>
#include <string>
#include <vector>

#include "modalities/common/modality.h"

// Checks and preview helpers for every modality whose samples are token sequences.

namespace trainyard {

/// Throws SettingError, or adds a notice, if a sample is longer than the model's context.
void check_context_length(const CheckContext& context, const Dataset& samples, const std::string& key);

/// Decodes a sample into alternating spans with and without loss.
std::vector<SamplePreview::Span> loss_spans(const TextFormat& format, const LabelledTokens& sample);

/// Decodes each token separately. A character that spans several tokens goes to the last of them.
std::vector<std::string> token_pieces(const TextFormat& format, std::span<const Token> ids);

/// Returns {"lengths": ...}, a histogram of the samples' token counts.
Json length_distribution(const Dataset& dataset);

}  // namespace trainyard
