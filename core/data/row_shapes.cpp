#include "data/row_shapes.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/wording.h"
#include "data/fields.h"
#include "recipe/recipe.h"

namespace trainyard {
namespace {

struct FieldPair {
  const char* prompt;
  const char* response;
};

constexpr std::array kPairs = {FieldPair{"instruction", "output"}, FieldPair{"instruction", "response"},
                               FieldPair{"prompt", "completion"},  FieldPair{"prompt", "response"},
                               FieldPair{"input", "output"},       FieldPair{"question", "answer"}};

Json message(const char* role, const std::string& content) { return {{"role", role}, {"content", content}}; }

std::string describe_fields(const Json& row) {
  constexpr std::size_t kMostNamed = 12;
  std::vector<std::string> names;
  for (const auto& [name, value] : row.items()) {
    if (names.size() < kMostNamed) names.push_back(value.is_null() ? name + " (empty)" : name);
  }
  if (names.empty()) return "It has no fields";
  return fmt::format("It has: {}{}", fmt::join(names, ", "), row.size() > kMostNamed ? ", ..." : "");
}

/// One side of an exchange is a text, or already a list of messages.
void append_side(Json& messages, const Json& row, const std::string& name, const char* role) {
  const Json& value = row[name];
  if (value.is_array() && !value.empty() && (has_field(value[0], "role") || has_field(value[0], "from"))) {
    for (Json& turn : read_messages(value, name)) messages.push_back(std::move(turn));
  } else {
    messages.push_back(message(role, read_text(value, name)));
  }
}

Json read_history(const Json& row) {
  Json messages = Json::array();
  if (!has_field(row, "history")) return messages;
  for (const Json& exchange : unquoted(row["history"], "history")) {
    if (!exchange.is_array() || exchange.size() != 2) {
      throw InputError("The field history must be a list of [prompt, response] pairs.");
    }
    messages.push_back(message("user", read_text(exchange[0], "history")));
    messages.push_back(message("assistant", read_text(exchange[1], "history")));
  }
  return messages;
}

/// The field with what an instruction is about: Alpaca's input, or Dolly's context. Empty for other prompts.
std::string usual_input(const Json& row, const std::string& prompt, const std::string& response) {
  if (prompt != "instruction") return "";
  const char* name = has_field(row, "input") ? "input" : "context";
  return name == response ? "" : name;
}

Json read_exchange(const Json& row, const std::string& prompt, const std::string& input, const std::string& response) {
  Json messages = read_history(row);
  if (!input.empty() && has_field(row, input)) {
    const std::string first = read_text(row[prompt], prompt);
    const std::string second = read_text(row[input], input);
    messages.push_back(message("user", first + (first.empty() || second.empty() ? "" : "\n\n") + second));
  } else {
    append_side(messages, row, prompt, "user");
  }
  append_side(messages, row, response, "assistant");
  return messages;
}

bool has_pair(const Json& row, const FieldPair& pair) {
  // An empty input is all that is left of an Alpaca row without its instruction.
  const bool lost_instruction = pair.prompt == std::string_view("input") && row.value("input", Json()) == Json("");
  return has_field(row, pair.prompt) && has_field(row, pair.response) && !lost_instruction;
}

FieldNames field_names(const std::map<std::string, std::string>& columns) {
  std::vector<std::string> names = {"input_ids",     "labels", "attention_mask", "text",    "messages",
                                    "conversations", "tools",  "system",         "history", "context"};
  for (const FieldPair& pair : kPairs) names.insert(names.end(), {pair.prompt, pair.response});
  for (const auto& [role, name] : columns) names.push_back(name);
  return FieldNames(names);
}

[[noreturn]] void refuse_shape(const Json& row) {
  for (const FieldPair& pair : kPairs) {
    if (has_field(row, pair.prompt) == has_field(row, pair.response)) continue;
    const bool has_prompt = has_field(row, pair.prompt);
    throw InputError(fmt::format("The row has {} but no {}. {}. Add the field, or name yours in data.columns.",
                                 has_prompt ? pair.prompt : pair.response, has_prompt ? pair.response : pair.prompt,
                                 describe_fields(row)));
  }
  throw InputError(fmt::format(
      "The row has no messages, conversations, text, input_ids, or pair such as prompt and completion. {}. Name your "
      "fields in data.columns, as in {{prompt: FIELD, response: FIELD}} or {{text: FIELD}}.",
      describe_fields(row)));
}

[[noreturn]] void refuse_column(const Json& row, const std::string& role, const std::string& name) {
  throw InputError(fmt::format("The row lacks the field {}, which data.columns names as the {}. {}.", name, role,
                               describe_fields(row)));
}

void check_roles(const std::map<std::string, std::string>& columns) {
  const std::vector<std::string> roles = {"prompt", "input", "response", "system", "text", "messages"};
  for (const auto& [role, name] : columns) {
    if (std::ranges::find(roles, role) != roles.end()) continue;
    const auto nearest = nearest_word(role, roles);
    throw SettingError("data.columns",
                       fmt::format("{} is not a role.{} The roles are {}, each followed by your field.", role,
                                   nearest ? " Did you mean " + *nearest + "?" : "", fmt::join(roles, ", ")));
  }
  const bool names_pair = columns.contains("prompt") || columns.contains("input") || columns.contains("response");
  if ((columns.contains("text") && columns.size() > 1) || (columns.contains("messages") && names_pair)) {
    throw SettingError("data.columns", "Name text alone, or messages, or prompt and response; not a mix of them.");
  }
}

}  // namespace

RowShapes::RowShapes(const Recipe& recipe)
    : columns_(recipe.data.columns), names_(field_names(columns_)), task_(recipe.task) {
  check_roles(columns_);
}

Example RowShapes::read(Json row) const {
  names_.respell(row);
  const bool names_content = columns_.size() > columns_.count("system");
  return names_content ? read_by_columns(row) : read_by_shape(row);
}

Example RowShapes::read_by_shape(const Json& row) const {
  if (has_field(row, "input_ids")) return read_ready_tokens(row);
  // Corpora often keep other columns beside their text, and chat sets a rendering of the chat.
  if (task_ == Task::kPretrain && has_field(row, "text")) return Document{read_text(row["text"], "text")};
  for (const char* name : {"messages", "conversations"}) {
    if (has_field(row, name)) return with_system(row, read_messages(row[name], name));
  }
  for (const FieldPair& pair : kPairs) {
    if (!has_pair(row, pair)) continue;
    const auto& [prompt, response] = pair;
    return with_system(row, read_exchange(row, prompt, usual_input(row, prompt, response), response));
  }
  // Where the other rows are exchanges, one that lost a side must not pass for a document.
  const auto has_both_columns = [&](const FieldPair& pair) {
    return row.contains(pair.prompt) && row.contains(pair.response) &&
           has_field(row, pair.prompt) != has_field(row, pair.response);
  };
  if (has_field(row, "text") && std::ranges::none_of(kPairs, has_both_columns)) {
    return Document{read_text(row["text"], "text")};
  }
  const auto has_side = [&](const FieldPair& pair) {
    return has_field(row, pair.prompt) || has_field(row, pair.response);
  };
  if (row.contains("text") && std::ranges::none_of(kPairs, has_side)) return Document{};
  refuse_shape(row);
}

Example RowShapes::read_by_columns(const Json& row) const {
  if (columns_.contains("text")) {
    if (row.contains(columns_.at("text")) && !has_field(row, columns_.at("text"))) return Document{};
    const std::string name = column_or(row, "text", {});
    return Document{read_text(row[name], name)};
  }
  if (columns_.contains("messages")) {
    const std::string name = column_or(row, "messages", {});
    return with_system(row, read_messages(row[name], name));
  }
  const std::string prompt = column_or(row, "prompt", {"instruction", "prompt", "question", "input"});
  const std::string response = column_or(row, "response", {"completion", "response", "output", "answer"});
  const auto input = columns_.find("input");
  if (input != columns_.end() && !row.contains(input->second)) refuse_column(row, "input", input->second);
  return with_system(
      row, read_exchange(row, prompt, input != columns_.end() ? input->second : usual_input(row, prompt, response),
                         response));
}

std::vector<std::string> RowShapes::unused_prose(const Json& row) const {
  const Example example = read(row);
  const auto* chat = std::get_if<Chat>(&example);
  if (chat == nullptr || !columns_.empty()) return {};
  const std::string used = json_line(chat->messages);
  std::vector<std::string> names;
  for (const auto& [name, value] : row.items()) {
    // Ids and tags have no spaces, a list in a cell is read as one, and `text` beside a chat is its rendering.
    if (!value.is_string() || plain_name(name) == "text") continue;
    const std::string quoted = json_line(value);
    const std::string_view text = std::string_view(quoted).substr(1, quoted.size() - 2);
    const bool is_prose = text.find(' ') != std::string_view::npos && !text.starts_with('[');
    if (is_prose && used.find(text) == std::string::npos) names.push_back(name);
  }
  return names;
}

/// The field that data.columns names for the role, or else the first of the `usual` ones that the row has.
std::string RowShapes::column_or(const Json& row, const std::string& role,
                                 std::initializer_list<const char*> usual) const {
  if (const auto column = columns_.find(role); column != columns_.end()) {
    if (has_field(row, column->second)) return column->second;
    refuse_column(row, role, column->second);
  }
  for (const char* name : usual) {
    if (has_field(row, name)) return name;
  }
  throw InputError(fmt::format("The row has no {}. {}. Name it in data.columns.", role, describe_fields(row)));
}

Chat RowShapes::with_system(const Json& row, Json messages) const {
  // Null or empty means that this row has none, but a named field that is not there at all is a mistake.
  const auto column = columns_.find("system");
  const bool is_named = column != columns_.end();
  if (is_named && !row.contains(column->second)) refuse_column(row, "system", column->second);
  const std::string name = is_named ? column->second : "system";
  const std::string system = has_field(row, name) ? read_text(row[name], name) : "";
  if (!system.empty() && messages[0]["role"] != "system") messages.insert(messages.begin(), message("system", system));
  return {.messages = std::move(messages), .tools = read_tools(row)};
}

}  // namespace trainyard
