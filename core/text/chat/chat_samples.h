#pragma once

#include <functional>
#include <string>
#include <vector>

#include "text/chat/turns.h"
#include "text/jinja/value.h"
#include "text/piece.h"

namespace trainyard::text {

struct ChatSample {
  std::string text;  ///< With guards.
  /// The replies that carry loss, each with its reasoning, its tool calls and its end-of-turn marker.
  std::vector<Span> replies;
};

/// Renders messages with the chat's tools and variables; with `as_prompt`, up to where the next reply begins.
using Render = std::function<std::string(const jinja::Values& messages, bool as_prompt)>;

/// The texts in which each trained reply follows exactly the prompt that generation would give it. That is one text,
/// unless the template prints earlier turns differently once a chat goes on. The longest comes first.
///
/// Throws InputError where the template would lose a part of a message, and what `render` throws.
std::vector<ChatSample> chat_samples(const Render& render, const std::vector<Turn>& turns, const TemplateTraits& traits,
                                     const Tokenizer& tokenizer);

}  // namespace trainyard::text
