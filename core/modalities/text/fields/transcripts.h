#pragma once

#include <string>
#include <string_view>

#include "base/json.h"

// Prompts and replies that share one string.

namespace trainyard {

/// Returns the messages of a text in hh-rlhf's form, "\n\nHuman: ...\n\nAssistant: ...", or null for any other value.
Json read_transcript(const Json& value);

/// Returns the length of the prompt that two texts share: their common prefix, without a final space. With
/// `keeps_words`, it does not end inside a word either.
std::size_t shared_prompt_length(std::string_view first, std::string_view second, bool keeps_words);

}  // namespace trainyard
