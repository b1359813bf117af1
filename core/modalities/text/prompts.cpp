#include "modalities/text/prompts.h"

#include <fmt/format.h>

#include <algorithm>

namespace trainyard {

std::vector<Token> encode_task_prompt(const TextFormat& text, Task task, const std::string& prompt) {
  if (task == Task::kPretrain) return text.encode(prompt, true);
  return text.encode_prompt(Json::array({{{"role", "user"}, {"content", prompt}}}));
}

std::optional<std::string> prompt_problem(const std::vector<Token>& prompt, const Decoder& decoder) {
  if (prompt.empty() || std::ssize(prompt) >= decoder.max_positions) {
    return fmt::format("A prompt has {} tokens. This model takes 1 to {}.", prompt.size(), decoder.max_positions - 1);
  }
  if (std::ranges::max(prompt) >= decoder.vocab_size) return "A prompt holds a token that the model does not know.";
  return std::nullopt;
}

}  // namespace trainyard
