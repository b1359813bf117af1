#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "modalities/common/modality.h"

// Checks and preview helpers for every modality whose samples are token sequences.

namespace trainyard {

/// Throws SettingError, or adds a notice, if the longest sequence exceeds the model's context.
void check_context_length(const CheckContext& context, std::int64_t longest, const std::string& key);

/// Decodes a sample into alternating spans with and without loss.
std::vector<SamplePreview::Span> loss_spans(const TextFormat& format, const LabelledTokens& sample);

/// Decodes each token separately. A character that spans several tokens goes to the last of them.
std::vector<std::string> token_pieces(const TextFormat& format, std::span<const Token> ids);

/// Returns {"lengths": ...}, a histogram of the samples' token counts.
Json length_distribution(const Dataset& dataset);
/// The same for `count` lengths, of which `longest` is the greatest.
Json length_distribution(std::int64_t count, std::int64_t longest,
                         const std::function<std::int64_t(std::int64_t)>& length_of);

}  // namespace trainyard
