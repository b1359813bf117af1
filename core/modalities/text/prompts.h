#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/model_spec.h"
#include "recipe/choices.h"
#include "text/chat/text_format.h"

// Prompts for generation, during training and afterwards.

namespace trainyard {

/// Tokenizes a prompt the way the task trains on it: as a user turn for sft, as the start of a document for pretrain.
std::vector<Token> encode_task_prompt(const TextFormat& text, Task task, const std::string& prompt);

/// Returns the reason why the model cannot take the prompt, if there is one.
std::optional<std::string> prompt_problem(const std::vector<Token>& prompt, const Decoder& decoder);

}  // namespace trainyard
