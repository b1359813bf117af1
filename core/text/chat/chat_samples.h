#pragma once

#include <functional>
#include <string>
#include <vector>

#include "text/chat/message_conversion.h"
#include "text/jinja/value.h"
#include "text/piece.h"

// Finds the assistant replies in a rendered chat, which become the loss mask.

namespace trainyard::text {

struct ChatSample {
  std::string text;  ///< Special tokens inside messages are still escaped (text/token_escaping.h).
  /// The supervised replies, each including its reasoning, tool calls and end-of-turn marker.
  std::vector<Span> replies;
};

/// Renders messages with the chat's tools and template variables.
using Render = std::function<std::string(const jinja::Values& messages, bool add_generation_prompt)>;

/// Renders a chat so that each trained reply follows exactly the prompt that it would get at inference. That gives one
/// sample, unless the template renders earlier turns differently as the chat grows. The longest sample comes first.
/// Throws InputError if the template drops part of a message, and propagates errors from `render`.
std::vector<ChatSample> chat_samples(const Render& render, const std::vector<Turn>& turns,
                                     const TemplateCapabilities& caps, const Tokenizer& tokenizer);

}  // namespace trainyard::text
