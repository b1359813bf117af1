#pragma once

#include <optional>
#include <string>

#include "data/text_samples.h"
#include "plan/base_weights.h"
#include "plan/model_source.h"

namespace trainyard {

/// A base model may have rows for chat tokens that it never trained, and adapters elsewhere cannot make up for them.
/// This names the added tokens in `samples` whose rows are like that and stay frozen, if there are any.
std::optional<std::string> untrained_tokens_notice(const ModelSource& model, const BaseWeights& base,
                                                   const TextSamples& samples);

}  // namespace trainyard
