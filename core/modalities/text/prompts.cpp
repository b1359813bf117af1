#include "modalities/text/prompts.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "modalities/text/fields/column_text.h"
#include "recipe/recipe.h"

namespace trainyard {
namespace {

ColumnText prompt_column(const Recipe& recipe) {
  const auto& columns = recipe.data.columns;
  return ColumnText(has_chat_rows(recipe.task) && columns.contains("prompt") ? columns.at("prompt") : "");
}

std::size_t count_fields(const ColumnText& column) {
  return std::set(column.fields().begin(), column.fields().end()).size();
}

}  // namespace

std::string fill_prompt(const Recipe& recipe, const std::string& typed) {
  const ColumnText column = prompt_column(recipe);
  if (count_fields(column) != 1 || (column.fields().size() == 1 && column.could_give(typed))) return typed;
  const Json value = typed;
  return column.fill([&](const std::string& /*field*/) -> const Json& { return value; });
}

std::string unfilled_prompt_notice(const Recipe& recipe) {
  const ColumnText column = prompt_column(recipe);
  if (count_fields(column) < 2) return "";
  return fmt::format(
      "The model was trained on prompts of the form {}. Your text is sent as it is, so write it in that form, or give "
      "the fields in a file to `trainyard predict`.",
      json_line(column.text()));
}

std::vector<Token> encode_task_prompt(const TextFormat& text, const Recipe& recipe, const std::string& prompt) {
  if (recipe.task == Task::kPretrain) return text.encode(prompt, true);
  return text.encode_prompt(Json::array({{{"role", "user"}, {"content", fill_prompt(recipe, prompt)}}}));
}

std::optional<std::string> prompt_problem(const std::vector<Token>& prompt, const Decoder& decoder) {
  if (prompt.empty() || std::ssize(prompt) >= decoder.max_positions) {
    return fmt::format("A prompt has {} tokens. This model takes 1 to {}.", prompt.size(), decoder.max_positions - 1);
  }
  if (std::ranges::max(prompt) >= decoder.vocab_size) return "A prompt holds a token that the model does not know.";
  return std::nullopt;
}

}  // namespace trainyard
