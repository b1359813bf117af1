#include "modalities/text/3_row_to_example.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "modalities/common/rows.h"
#include "modalities/text/fields/fields.h"
#include "modalities/text/fields/known_fields.h"
#include "modalities/text/fields/messages.h"
#include "modalities/text/fields/row_kinds.h"
#include "modalities/text/reply_parser.h"
#include "recipe/recipe.h"
#include "text/chat/message_conversion.h"

namespace trainyard {
namespace {

bool is_preferred(const std::string& name) { return normalize_name(name).starts_with("chosen"); }

/// In a preference row, only the reply after the last user turn was rated.
void mask_earlier_replies(Json& messages) {
  bool is_earlier = false;
  for (auto turn = messages.rbegin(); turn != messages.rend(); ++turn) {
    is_earlier = is_earlier || (*turn)["role"] == "user";
    if (is_earlier && is_reply(*turn)) (*turn)[text::kTrainField] = false;
  }
}

/// A reply may take several messages, such as a text and then a tool call.
void drop_last_reply(Json& messages) {
  while (!messages.empty() && is_reply(messages.back())) messages.erase(messages.size() - 1);
}

/// The reply is the last run of supervised tokens. Tokens that are all supervised, or all masked, are only a prompt.
LabelledTokens without_last_reply(LabelledTokens tokens) {
  const std::size_t size = find_last_reply(tokens.labels).begin;
  tokens.input_ids.resize(size);
  tokens.labels.resize(size);
  return tokens;
}

/// A preference set may give the whole chat as its chosen side.
bool repeats_question(const Json& answer, const Json& question) {
  return std::ranges::any_of(answer, [&](const Json& turn) {
    return turn["role"] == "user" && turn["content"] == question.back()["content"];
  });
}

/// Whether the task's rows are read by ReplyParser.
bool has_own_parser(Task task) { return has_chat_rows(task) && row_kind(task) != RowKind::kReplies; }

FieldNames field_names(const ColumnMap& columns, Task task) {
  std::vector<std::string> names = known_field_names();
  if (has_own_parser(task)) std::ranges::copy(ReplyParser::field_names(), std::back_inserter(names));
  names.insert(names.end(), kChats.begin(), kChats.end());
  names.insert(names.end(), {"input_ids", "attention_mask", "completion_mask", "assistant_masks", "assistant_mask",
                             "text", "tools", "functions", "chat_template_kwargs", "enable_thinking"});
  names.insert(names.end(), columns.fields().begin(), columns.fields().end());
  return FieldNames(names);
}

[[noreturn]] void throw_unknown_format(const Json& row) {
  const std::string advice = " " + advise_for_prompts();
  // Try first the pairs for which the row has both columns.
  std::vector<FieldPair> pairs;
  std::ranges::copy_if(kPairs, std::back_inserter(pairs),
                       [&](const FieldPair& pair) { return row.contains(pair.prompt) && row.contains(pair.response); });
  pairs.insert(pairs.end(), kPairs.begin(), kPairs.end());
  for (const FieldPair& pair : pairs) {
    if (has_field(row, pair.prompt) == has_field(row, pair.response)) continue;
    const bool has_prompt = has_field(row, pair.prompt);
    throw InputError(fmt::format("The row has {} but no {}. {}. Add the field, or name yours in data.columns.{}",
                                 has_prompt ? pair.prompt : pair.response, has_prompt ? pair.response : pair.prompt,
                                 describe_fields(row), has_prompt && !row.contains(pair.response) ? advice : ""));
  }
  throw InputError(fmt::format(
      "The row's fields are not recognized. {}. Say which is which in data.columns: under `data:` in the recipe, add "
      "`columns: {{prompt: FIELD, response: FIELD}}`, or `columns: {{text: FIELD}}` for plain text.{}",
      describe_fields(row), has_field(row, "problem") ? advice : ""));
}

/// Converts one row to a chat, a document or ready-made tokens.
class RowParser : public RowFields {
 public:
  RowParser(const Json& row, const ColumnMap& columns, Task task) : RowFields(row, columns), task_(task) {}

  ParsedRow example() {
    if (!columns_.names_content()) {
      if (has_field(row_, "input_ids")) return read_pretokenized(row_);
      return detect_example();
    }
    if (columns_.has("text")) {
      const Json text = columns_.value(row_, "text");
      used_.insert("text");
      reject_unsupported_fields(row_, used_);
      return text.is_null() ? Document{} : Document{read_text(text, columns_.at("text"))};
    }
    reject_unsupported_fields(row_, used_);
    if (columns_.has("messages")) return chat_in(columns_.at("messages"), mapped("messages"));
    return single_turn_chat(name_for("prompt", kUsualPrompts), name_for("response", kUsualResponses));
  }

  /// Like example(), up to the last reply. Fields that only concern the reply are not checked.
  ParsedRow prompt() {
    const bool is_mapped = columns_.names_content();
    if (!is_mapped && has_field(row_, "input_ids")) return without_last_reply(read_pretokenized(row_));
    reject_media_fields(row_, used_);
    if (columns_.has("text")) return Document{read_text(mapped("text"), columns_.at("text"))};
    if (columns_.has("messages")) return prompt_in(columns_.at("messages"), mapped("messages"));
    if (is_mapped) {
      const char* response = first_unused(kUsualResponses);
      return single_turn_prompt(name_for("prompt", kUsualPrompts), columns_.has("response") ? columns_.at("response")
                                                                   : response != nullptr    ? response
                                                                                            : "response");
    }
    // `text` comes last for every task, since beside a prompt it is often a rendered copy that includes the reply.
    if (const char* list = find_chat()) return prompt_in(list, take(list));
    if (const FieldPair* pair = find_pair()) return single_turn_prompt(pair->prompt, pair->response);
    if (const char* name = first_unused(kUsualPrompts)) return single_turn_prompt(name, "response");
    const auto is_column = [&](const char* name) { return row_.contains(name); };
    if (!has_field(row_, "text") || std::ranges::any_of(kUsualPrompts, is_column)) {
      throw InputError(
          fmt::format("The row has no prompt. {}. If another field is the prompt, add "
                      "data.columns.prompt=FIELD to the command.",
                      describe_fields(row_)));
    }
    if (has_chat_rows(task_)) require_only_text(row_, task_);
    return Document{read_text(take("text"), "text")};
  }

 private:
  ParsedRow detect_example() {
    // Corpora often have other columns beside `text`, and chat datasets often have a rendered copy of the chat in
    // `text`.
    if (task_ == Task::kPretrain && has_field(row_, "text")) return document();
    const char* list = find_chat();
    const FieldPair* pair = find_pair();
    // A prompt/response row with one side empty must not be mistaken for a document.
    const auto lost_side = [&](const FieldPair& one) {
      return row_.contains(one.prompt) && row_.contains(one.response) &&
             has_field(row_, one.prompt) != has_field(row_, one.response);
    };
    const bool is_chat = list != nullptr || pair != nullptr;
    if (!is_chat && row_.contains("text") && std::ranges::none_of(kPairs, lost_side)) return document();
    reject_unsupported_fields(row_, used_);
    if (!is_chat) throw_unknown_format(row_);
    return list != nullptr ? chat_in(list, take(list)) : single_turn_chat(pair->prompt, pair->response);
  }

  Document document() {
    const Json& text = take("text");
    reject_unsupported_fields(row_, used_);
    require_only_text(row_, task_);
    return text.is_null() ? Document{} : Document{read_text(text, "text")};
  }

  Chat chat_in(const std::string& name, const Json& list) {
    Chat chat{.tools = read_tools(row_)};
    chat.messages = read_messages(list, name, chat.tools);
    mask_by_list(chat.messages);
    if (is_preferred(name)) mask_earlier_replies(chat.messages);
    complete(chat);
    require_all_in_chat(row_, used_, chat.messages, name, "", columns_.names_content());
    return chat;
  }

  Chat single_turn_chat(const std::string& prompt, const std::string& response) {
    Chat chat{.messages = history(), .tools = read_tools(row_)};
    const Json reply = columns_.has("response") ? mapped("response") : take(response);
    Json question = question_in(prompt, chat.tools);
    Json answer = side(reply, response, "assistant", chat.tools);
    if (repeats_question(answer, question)) {
      question.clear();
      if (is_preferred(response)) mask_earlier_replies(answer);
    }
    for (Json& turn : question) {
      if (is_reply(turn)) turn[text::kTrainField] = false;
      chat.messages.push_back(std::move(turn));
    }
    for (Json& turn : answer) chat.messages.push_back(std::move(turn));
    complete(chat);
    require_all_in_chat(row_, used_, chat.messages, prompt, response, columns_.names_content());
    return chat;
  }

  Chat prompt_in(const std::string& name, const Json& list) {
    Chat chat{.tools = read_tools(row_)};
    chat.messages = read_messages(list, name, chat.tools);
    complete(chat);
    require_all_in_prompt(row_, used_, chat.messages, name, "", columns_.names_content());
    drop_last_reply(chat.messages);
    return chat;
  }

  ParsedRow single_turn_prompt(const std::string& prompt, const std::string& response) {
    Chat chat{.messages = history(), .tools = read_tools(row_)};
    const Json& reply = take(response);
    Json question = question_in(prompt, chat.tools);
    Json answer = holds_messages(reply) ? side(reply, response, "assistant", chat.tools) : Json::array();
    const bool is_whole_chat = repeats_question(answer, question);
    for (Json& turn : is_whole_chat ? answer : question) chat.messages.push_back(std::move(turn));
    complete(chat);
    require_all_in_prompt(row_, used_, chat.messages, prompt, response, columns_.names_content());
    // Before a separate response, the prompt's own last reply is context.
    if (is_whole_chat || reply.is_null()) drop_last_reply(chat.messages);
    // A pretrained model continues a lone prompt, as in `generate`, unless its columns show that it learned pairs.
    if (task_ == Task::kPretrain && !columns_.has("response") && chat.messages.size() == 1 && chat.tools.empty()) {
      return Document{read_text(chat.messages[0]["content"], prompt)};
    }
    return chat;
  }

  /// A row's loss_mask may have a flag for each message.
  void mask_by_list(Json& messages) const {
    const Json mask = parse_if_json(field(row_, "loss_mask"), "loss_mask");
    if (!mask.is_array()) return;
    const auto is_flag = [](const Json& value) { return read_flag(value).has_value(); };
    if (mask.size() != messages.size() || !std::ranges::all_of(mask, is_flag)) {
      throw_bad_field("loss_mask", mask, "a 0 or a 1 for each message");
    }
    for (std::size_t at = 0; at < mask.size(); ++at) {
      if (is_reply(messages[at]) && read_flag(mask[at]) == false) messages[at][text::kTrainField] = false;
    }
  }

  Task task_;
};

bool is_all_masked(const Json& messages) {
  const auto masked =
      std::ranges::count_if(messages, [](const Json& turn) { return turn.contains(text::kTrainField); });
  return masked > 0 && masked == std::ranges::count_if(messages, is_reply);
}

Json all_messages(const PromptWithReplies& example) {
  Json messages = example.prompt.messages;
  for (const RowReply& reply : example.replies) messages.push_back(reply.messages);
  return messages;
}

/// CSV cannot distinguish an empty string from a missing value.
void empty_as_null(Json& row) {
  for (Json& value : row) {
    if (value.is_string() && value.get_ref<const std::string&>().empty()) value = nullptr;
  }
}

}  // namespace

ExampleParser::ExampleParser(const Recipe& recipe, bool has_template)
    : columns_(recipe.data.columns),
      names_(field_names(columns_, recipe.task)),
      task_(recipe.task),
      has_template_(has_template),
      encoding_(recipe.data.encoding),
      delimiter_(parse_delimiter(recipe.data.delimiter)) {
  check_encoding(encoding_);
}

RowReadOptions ExampleParser::read_options() const {
  return {encoding_, {delimiter_, [this](const std::string& name) { return is_field(name); }}};
}

void ExampleParser::normalize(Json& row) const {
  names_.normalize_keys(row);
  for (const std::string& ignored : columns_.ignored()) {
    for (const auto& [name, value] : row.items()) {
      if (normalize_name(name) == normalize_name(ignored)) value = nullptr;
    }
  }
  empty_as_null(row);
}

ParsedRow ExampleParser::read(Json row, WantedRows wanted, std::vector<std::string>* unused) const {
  normalize(row);
  if (wanted != WantedRows::kAll && is_held_out_row(row) == (wanted == WantedRows::kTraining)) return ExcludedRow{};
  if (is_masked_row(row, columns_.fields())) return ExcludedRow{};

  if (has_own_parser(task_)) {
    ReplyParser reading(row, columns_, has_template_);
    PromptWithReplies example = reading.read(row_kind(task_));
    const auto is_masked = [](const RowReply& reply) { return is_all_masked(reply.messages); };
    if (std::ranges::any_of(example.replies, is_masked)) return ExcludedRow{};
    if (unused != nullptr) find_unused(row, Chat{all_messages(example)}, reading.used(), *unused);
    return example;
  }
  RowParser reading(row, columns_, task_);
  ParsedRow example = reading.example();
  const auto* chat = std::get_if<Chat>(&example);
  if (chat != nullptr && is_all_masked(chat->messages)) return ExcludedRow{};
  if (unused != nullptr) find_unused(row, example, reading.used(), *unused);
  return example;
}

ParsedRow ExampleParser::read_prompt(Json row, std::vector<std::string>* unused) const {
  normalize(row);
  if (has_own_parser(task_)) {
    ReplyParser reading(row, columns_, has_template_);
    if (std::optional<Chat> chat = reading.prompt(row_kind(task_))) {
      if (unused != nullptr) find_unused(row, *chat, reading.used(), *unused);
      return std::move(*chat);
    }
  }
  RowParser reading(row, columns_, task_);
  ParsedRow example = reading.prompt();
  if (unused != nullptr) find_unused(row, example, reading.used(), *unused);
  return example;
}

std::optional<RowKind> ExampleParser::kind_of(Json row) const try {
  normalize(row);
  if (!columns_.names_content() && has_field(row, "input_ids")) return RowKind::kReplies;
  return ReplyParser(row, columns_, has_template_).kind();
} catch (const InputError&) {
  return std::nullopt;
}

ParsedRow ExampleParser::read_line(std::string text) const {
  if (!has_own_parser(task_)) return Document{std::move(text)};
  if (is_preference(task_)) throw InputError(wrong_kind_message(RowKind::kDocuments, row_kind(task_)));
  return PromptWithReplies{.prompt = {Json::array({chat_message("user", text)})}};
}

void ExampleParser::check_roles() const {
  const auto require = [&](const char* role, bool fits, RowKind kind) {
    if (fits || !columns_.has(role)) return;
    throw SettingError("data.columns", fmt::format("This task has no use for the role {}, which is for rows with {}. "
                                                   "Remove it, or use {}.",
                                                   role, describe_kind(kind), describe_tasks(kind)));
  };
  require("chosen", is_preference(task_), RowKind::kPairs);
  require("rejected", is_preference(task_), RowKind::kPairs);
  require("label", row_kind(task_) == RowKind::kRatedReplies, RowKind::kRatedReplies);
  require("text", !has_own_parser(task_), RowKind::kDocuments);
}

Json ExampleParser::prompt_row(std::string text) const {
  const char* role = columns_.has("text") ? "text" : "prompt";
  Json row;
  row[columns_.has(role) ? columns_.first_field(role) : role] = std::move(text);
  return row;
}

void ExampleParser::find_unused(const Json& row, const ParsedRow& example, const std::set<std::string>& used,
                                std::vector<std::string>& unused) const {
  const auto* chat = std::get_if<Chat>(&example);
  const bool is_lone_text = has_chat_rows(task_) && std::holds_alternative<Document>(example);
  for (const auto& [name, value] : row.items()) {
    // `text` beside a chat is its rendered copy.
    if (name == "text" || used.contains(name) || !value.is_string()) continue;
    if (columns_.names_content() && (chat == nullptr || !names_.knows(name))) continue;
    // Beside a lone `text`, even a single word may be the intended label.
    if (chat != nullptr ? is_prose(value.get_ref<const std::string&>()) && !is_in_chat(value, chat->messages)
                        : is_lone_text && !names_.knows(name) && !normalize_name(name).ends_with("id")) {
      unused.push_back(name);
    }
  }
}

}  // namespace trainyard
