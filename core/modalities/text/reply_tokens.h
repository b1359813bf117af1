#pragma once

#include <vector>

#include "modalities/text/parsed_row.h"
#include "text/chat/text_format.h"

namespace trainyard {

/// Returns one sequence for each reply. As in TRL, every token after the prompt has a label, including any that the
/// template puts after the end of the turn. All the sequences have the same prompt. Throws InputError.
std::vector<LabelledTokens> encode_replies(const TextFormat& format, const PromptWithReplies& example);

}  // namespace trainyard
