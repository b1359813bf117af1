#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/model_spec.h"
#include "recipe/choices.h"
#include "text/chat/text_format.h"

// Prompts for generation, during training and afterwards.

namespace trainyard {

/// Returns the user message that training would make of a typed text. If data.columns.prompt is a text with one field,
/// as "Ticket: {ticket}" is, the typed text fills that field, unless it already begins and ends as the result would.
/// Otherwise the typed text is the whole message.
std::string fill_prompt(const Recipe& recipe, const std::string& typed);

/// For a prompt text with several fields, returns a notice that the user has to type all of it. Otherwise empty.
std::string unfilled_prompt_notice(const Recipe& recipe);

/// Tokenizes a typed prompt the way the task trains on it: as a user turn (see fill_prompt), or as the start of a
/// document for pretrain.
std::vector<Token> encode_task_prompt(const TextFormat& text, const Recipe& recipe, const std::string& prompt);

/// Returns the reason why the model cannot take the prompt, if there is one.
std::optional<std::string> prompt_problem(const std::vector<Token>& prompt, const Decoder& decoder);

}  // namespace trainyard
