#include "modalities/text/reply_parser.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "modalities/text/fields/fields.h"
#include "modalities/text/fields/known_fields.h"
#include "modalities/text/fields/messages.h"
#include "modalities/text/fields/row_kinds.h"
#include "modalities/text/fields/transcripts.h"
#include "text/chat/message_conversion.h"
#include "text/unicode.h"

namespace trainyard {
namespace {

constexpr std::array kPromptNames = {"instruction", "prompt", "question", "problem", "query", "input"};
/// A final answer comes before a worked solution.
constexpr std::array kReferenceNames = {"ground_truth", "answer",   "solution", "reference", "target",
                                        "completion",   "response", "output",   "label"};

bool is_user(const Json& turn) { return turn["role"] == "user"; }

bool is_whole_chat(const Json& messages) { return !messages.empty() && !is_reply(messages.front()); }

/// An object such as {"from": "York", "to": "Leeds"} is a JSON answer, and not a message.
bool is_json_answer(const Json& value) {
  const bool has_text = value.contains("content") || value.contains("value") || value.contains("tool_calls");
  return value.is_object() && !(has_text && holds_messages(value));
}

/// Whether one of the chat's user turns has the prompt's first question.
bool repeats_question(const Json& chat, const Json& prompt) {
  const auto question = std::ranges::find_if(prompt, is_user);
  return question != prompt.end() && std::ranges::any_of(chat, [&](const Json& turn) {
           return is_user(turn) && is_in_chat((*question)["content"], turn["content"]);
         });
}

/// Removes the messages from `begin` on, and returns them.
Json split_off(Json& messages, std::size_t begin) {
  const auto first = messages.begin() + static_cast<std::ptrdiff_t>(begin);
  Json rest = Json::array_t(first, messages.end());
  messages.erase(first, messages.end());
  return rest;
}

/// A reply may take several messages, such as a text and then a tool call.
std::size_t last_reply_start(const Json& messages) {
  std::size_t begin = messages.size();
  while (begin > 0 && is_reply(messages[begin - 1])) --begin;
  return begin;
}

Json split_off_reply(Json& messages) { return split_off(messages, last_reply_start(messages)); }

/// Two whole chats share a prompt, which ends where they first differ, or else before their last replies.
std::size_t shared_messages(const Json& first, const Json& second) {
  const auto is_same = [](const Json& one, const Json& other) {
    return one["role"] == other["role"] && one["content"] == other["content"] &&
           field(one, "tool_calls") == field(other, "tool_calls");
  };
  const std::size_t limit = std::min(last_reply_start(first), last_reply_start(second));
  std::size_t count = 0;
  while (count < limit && is_same(first[count], second[count])) ++count;
  return count;
}

}  // namespace

std::string wrong_kind_message(RowKind found, RowKind wanted) {
  return fmt::format("The row has {}, but this task needs {}. Use {} for such rows.", describe_kind(found),
                     wanted == RowKind::kPrompts ? "a prompt" : describe_kind(wanted), describe_tasks(found));
}

ReplyParser::ReplyParser(const Json& row, const ColumnMap& columns, bool has_template)
    : RowFields(row, columns), has_template_(has_template) {}

std::vector<std::string> ReplyParser::field_names() { return {"problem", "ground_truth", "reference"}; }

bool ReplyParser::is_pair() const {
  return columns_.has("chosen") || columns_.has("rejected") || (!columns_.has("label") && has_side());
}

bool ReplyParser::has_side() const {
  // `rejected: true` is a flag beside a reply, and not a reply.
  const auto has_value = [&](const char* name) {
    return name != nullptr && has_field(row_, name) && !field(row_, name).is_boolean();
  };
  return has_value(find_rejected_field(row_, used_)) || has_value(find_chosen_field(row_, used_));
}

const char* ReplyParser::find_prompt() const { return first_unused(kPromptNames); }

bool ReplyParser::has_prompt() const {
  return columns_.has("messages") || columns_.has("prompt") || find_chat() != nullptr || find_prompt() != nullptr;
}

std::optional<RowKind> ReplyParser::kind() const {
  // data.columns may describe another file.
  const auto maps = [&](const char* role) { return columns_.has(role) && columns_.has_fields(row_, role); };
  if (maps("chosen") || maps("rejected") || (!maps("label") && has_side())) return RowKind::kPairs;
  if (columns_.has("text") || !has_prompt()) {
    return columns_.has("text") || has_field(row_, "text") ? std::optional(RowKind::kDocuments) : std::nullopt;
  }
  bool has_reply = maps("response") || first_unused(kUsualResponses) != nullptr;
  if (const char* list = find_chat(); !has_reply && (list != nullptr || columns_.has("messages"))) {
    const Json value = columns_.has("messages") ? mapped("messages") : field(row_, list);
    has_reply = std::ranges::any_of(read_messages(value, "messages", read_tools(row_)), is_reply);
  }
  if (!has_reply) return RowKind::kPrompts;
  const char* label = find_label_field(row_, used_);
  const bool is_rated = maps("label") || (label != nullptr && read_rating(field(row_, label)));
  return is_rated ? RowKind::kRatedReplies : RowKind::kReplies;
}

void ReplyParser::refuse(RowKind wanted) const {
  const char* roles = wanted == RowKind::kPairs     ? "{prompt: FIELD, chosen: FIELD, rejected: FIELD}"
                      : wanted == RowKind::kPrompts ? "{prompt: FIELD}"
                                                    : "{prompt: FIELD, response: FIELD, label: FIELD}";
  const std::optional<RowKind> found = kind();
  throw InputError(fmt::format("{} {}. If those are the fields that the task needs, name them in data.columns: {}.",
                               found && found != wanted ? wrong_kind_message(*found, wanted) : "The row has no prompt.",
                               describe_fields(row_), roles));
}

PromptWithReplies ReplyParser::read(RowKind wanted) {
  reject_media_fields(row_, used_);
  if (wanted != RowKind::kPrompts && is_pair()) return pair();
  if (wanted == RowKind::kPairs) refuse(wanted);
  if (wanted == RowKind::kRatedReplies) return rated_reply();

  Field reference = field_for("response", first_unused(kReferenceNames));
  // A chat has a reply of its own, which a label may rate.
  if (!columns_.has("response") && reference.name == "label" && kind() != RowKind::kPrompts) {
    used_.erase(std::exchange(reference, {}).name);
  }
  reject_preference_fields(row_, used_);
  if (!has_prompt()) refuse(wanted);
  // verl keeps the reference one level down.
  if (reference.name.empty()) reference = {"reward_model", field(field(row_, "reward_model"), "ground_truth")};
  if (is_json_answer(reference.value)) reference.value = json_line(reference.value);
  read_context();
  return with_reply(reference, std::nullopt);
}

std::optional<Chat> ReplyParser::prompt(RowKind kind) {
  reject_media_fields(row_, used_);
  needs_replies_ = false;
  // Only a pair's replies can show where its prompt ends.
  if (ReplyParser sides = *this; is_pair() &&
                                 !sides.field_for("chosen", find_chosen_field(row_, used_)).value.is_null() &&
                                 !sides.field_for("rejected", find_rejected_field(row_, used_)).value.is_null()) {
    return pair().prompt;
  }
  if (!has_prompt()) return std::nullopt;
  read_context();
  Field reply =
      field_for("response", kind == RowKind::kPrompts ? first_unused(kReferenceNames) : first_unused(kUsualResponses));
  if (is_json_answer(reply.value) || (!reply.value.is_null() && !holds_messages(reply.value))) reply.value = "A reply";
  return with_reply(reply, std::nullopt).prompt;
}

ReplyParser::Field ReplyParser::field_for(const char* role, const char* found) {
  if (!columns_.has(role)) return found == nullptr ? Field() : Field{found, take(found)};
  const bool is_left_out = !needs_replies_ && !columns_.has_fields(row_, role);
  return {columns_.at(role), is_left_out ? Json() : columns_.value(row_, role)};
}

Json ReplyParser::messages_of(const Field& reply) const {
  if (reply.value.is_null()) throw InputError(fmt::format("The field {} is empty. It must hold a reply.", reply.name));
  Json messages = has_template_ ? read_transcript(reply.value) : Json();
  // In answer to another prompt, a transcript is a text that the model wrote.
  if (messages.is_null() || (!context_.empty() && !repeats_question(messages, context_))) {
    const bool has_space = is_transcript_ && reply.value.is_string();
    messages = side(has_space ? Json(text::trim_left(reply.value.get_ref<const std::string&>())) : reply.value,
                    reply.name, "assistant", tools_);
  }
  if (!is_reply(messages.back())) {
    throw InputError(fmt::format("The field {} does not end with the assistant's reply.", reply.name));
  }
  return messages;
}

void ReplyParser::read_context() {
  tools_ = read_tools(row_);
  const char* list = find_chat();
  const char* name = find_prompt();
  // Beside a chat, a string is only a copy of its first question.
  const bool prefers_prompt = columns_.has("prompt") || (name != nullptr && holds_messages(field(row_, name)));
  is_chat_ = columns_.has("messages") || (list != nullptr && !prefers_prompt);
  if (is_chat_) {
    const Field chat =
        columns_.has("messages") ? Field{columns_.at("messages"), mapped("messages")} : Field{list, take(list)};
    prompt_name_ = chat.name;
    context_ = read_messages(chat.value, chat.name, tools_);
    return;
  }
  if (!columns_.has("prompt") && name == nullptr) return;
  prompt_name_ = name_for("prompt", kPromptNames);
  Json question = question_in(prompt_name_, tools_);
  Json turns = has_template_ && question.size() == 1 ? read_transcript(question[0]["content"]) : Json();
  is_transcript_ = !turns.is_null() && is_reply(turns.back()) && turns.back()["content"] == Json("");
  if (is_transcript_) turns.erase(turns.size() - 1);
  context_ = history();
  for (Json& turn : is_transcript_ ? turns : question) context_.push_back(std::move(turn));
}

void ReplyParser::read_implicit_prompt(Field& chosen, Field& rejected) {
  const auto is_plain = [&](const Json& value) {
    return value.is_string() && !holds_messages(value) && (!has_template_ || read_transcript(value).is_null());
  };
  if (!context_.empty() || !is_plain(chosen.value) || !is_plain(rejected.value)) return;
  // Replies often begin alike, which must not hide a prompt that is empty, or that has another name.
  if (std::ranges::any_of(kPromptNames, [&](const char* name) { return row_.contains(name); })) return;
  for (const auto& [name, value] : row_.items()) {
    if (used_.contains(name) || !value.is_string() || !is_prose(value.get_ref<const std::string&>())) continue;
    if (is_in_chat(value, chosen.value)) continue;
    throw InputError(
        fmt::format("The row has no prompt. If it is in {0}, set data.columns: {{prompt: {0}}}. If both replies begin "
                    "with it, set data.columns: {{ignore: {0}}}.",
                    name));
  }
  auto& first = chosen.value.get_ref<std::string&>();
  auto& second = rejected.value.get_ref<std::string&>();
  const std::size_t length = shared_prompt_length(first, second, /*keeps_words=*/has_template_);
  if (length > 0) context_.push_back(chat_message("user", first.substr(0, length)));
  first.erase(0, length);
  second.erase(0, length);
}

/// A reply that comes with its own prompt usually repeats the row's, and otherwise continues a list of messages.
void ReplyParser::take_whole_chat(Json& chat) {
  const bool repeats = repeats_question(chat, context_);
  const bool is_string = !is_chat_ && !holds_messages(field(row_, prompt_name_));
  if (!repeats && is_string && columns_.has("prompt")) {
    throw InputError(
        "The reply is a whole chat with a prompt of its own, and data.columns names another. Remove that role.");
  }
  if (!repeats && is_string) used_.erase(prompt_name_);
  // The chat replaces the prompt, so what was added to the prompt is lost unless the chat has it too.
  for (const char* added : {"history", "input", "context"}) {
    if ((repeats || is_string) && prompt_name_ != added && !columns_.fields().contains(added)) used_.erase(added);
  }
  if (!repeats && !is_string) {
    chat.insert(chat.begin(), context_.begin(), context_.end());
  } else if (!context_.empty() && context_[0]["role"] == "system" && chat[0]["role"] != "system") {
    chat.insert(chat.begin(), context_[0]);
  }
}

PromptWithReplies ReplyParser::pair() {
  Field chosen = field_for("chosen", columns_.has("response") ? nullptr : find_chosen_field(row_, used_));
  Field rejected = field_for("rejected", find_rejected_field(row_, used_));
  read_context();
  // ms-swift adds a rejected reply to an ordinary row.
  if (chosen.name.empty()) chosen = field_for("response", first_unused(kUsualResponses));
  if (chosen.name.empty() && is_chat_ && is_reply(context_.back())) chosen = {prompt_name_, context_};
  if (chosen.name.empty() || rejected.name.empty()) {
    throw InputError(
        fmt::format("The row has no {0} reply. {1}. Add the field, or name yours in data.columns: {{{0}: FIELD}}.",
                    chosen.name.empty() ? "chosen" : "rejected", describe_fields(row_)));
  }
  read_implicit_prompt(chosen, rejected);
  Json good = messages_of(chosen);
  Json bad = messages_of(rejected);
  if (is_chat_) split_off_reply(context_);
  if (is_whole_chat(good)) take_whole_chat(good);
  if (is_whole_chat(bad)) take_whole_chat(bad);
  if (is_whole_chat(good) && is_whole_chat(bad)) {
    const std::size_t shared = shared_messages(good, bad);
    bad = split_off(bad, shared);
    context_ = std::exchange(good, {});
    good = split_off(context_, shared);
    if (is_whole_chat(good) || is_whole_chat(bad)) {
      throw InputError(fmt::format("{} and {} answer different prompts: their message {} differs, and is not a reply.",
                                   chosen.name, rejected.name, shared + 1));
    }
    is_chat_ = true;
  } else if (Json& whole = is_whole_chat(good) ? good : bad; is_whole_chat(whole)) {
    context_ = std::exchange(whole, {});
    whole = split_off_reply(context_);
    is_chat_ = true;
  }
  return finish({{std::move(good), true}, {std::move(bad), false}}, chosen.name);
}

PromptWithReplies ReplyParser::rated_reply() {
  const char* found = find_label_field(row_, used_);
  if (!has_prompt() || (found == nullptr && !columns_.has("label"))) refuse(RowKind::kRatedReplies);
  const Field label = field_for("label", found);
  const std::optional<bool> is_good = read_rating(label.value);
  if (!is_good) {
    throw_bad_field(
        label.name, label.value,
        "true or 1 for a good reply, and false or 0 for a bad one. Convert stars or scores to those, in every row");
  }
  read_context();
  const bool has_own_reply = is_chat_ && is_reply(context_.back());
  PromptWithReplies rated =
      with_reply(field_for("response", has_own_reply ? nullptr : first_unused(kUsualResponses)), is_good);
  if (rated.replies.empty()) {
    throw InputError(
        fmt::format("The row has no reply to rate. {}. Add one, or name yours in data.columns: {{response: FIELD}}.",
                    describe_fields(row_)));
  }
  return rated;
}

PromptWithReplies ReplyParser::with_reply(const Field& reply, std::optional<bool> is_good) {
  // Before a separate reply, the last reply of a prompt is context.
  Json messages = is_chat_ || reply.value.is_null() ? split_off_reply(context_) : Json::array();
  if (!reply.value.is_null()) messages = messages_of(reply);
  if (is_whole_chat(messages)) {
    take_whole_chat(messages);
    context_ = std::exchange(messages, {});
    messages = split_off_reply(context_);
    is_chat_ = true;
  }
  if (messages.empty()) return finish({}, "");
  return finish({{std::move(messages), is_good}}, reply.name);
}

PromptWithReplies ReplyParser::finish(std::vector<RowReply> replies, const std::string& reply_name) {
  if (std::ranges::all_of(context_, [](const Json& turn) { return turn["role"] == "system"; })) {
    throw InputError(
        fmt::format("The row has no prompt. {}. Add one, or name yours in data.columns: {{prompt: FIELD}}.",
                    describe_fields(row_)));
  }
  for (Json& turn : context_) {
    if (is_reply(turn)) turn[text::kTrainField] = false;
  }
  Chat prompt{.messages = std::move(context_), .tools = std::move(tools_)};
  complete(prompt);
  require_all_in_prompt(row_, used_, prompt.messages, prompt_name_.empty() ? reply_name : prompt_name_,
                        is_chat_ || prompt_name_.empty() ? "" : reply_name, columns_.names_content());
  return {std::move(prompt), std::move(replies)};
}

}  // namespace trainyard
