#include "modalities/text/row_describer.h"

#include <algorithm>
#include <utility>

namespace trainyard {

RowDescriber::RowDescriber(const TextFormat& format, std::string constant_system, RowDetail detail)
    : format_(format),
      constant_system_(std::move(constant_system)),
      detail_(detail),
      thoughts_(text::ThoughtSyntax::of_template(format.chat_template_source())) {
  if (thoughts_.has_think_tags() && format.chat_template_source().find(text::kThinkOpen) == std::string::npos) return;
  empty_thoughts_.push_back(format.encode(thoughts_.no_thoughts, false));
  // The prompt may have opened them.
  if (thoughts_.no_thoughts.starts_with(thoughts_.opening)) {
    empty_thoughts_.push_back(format.encode(thoughts_.no_thoughts.substr(thoughts_.opening.size()), false));
  }
}

void RowDescriber::describe(const ParsedRow& example, RowContent& row) const {
  if (const auto* chat = std::get_if<Chat>(&example)) {
    add_chat(*chat, row);
  } else if (const auto* replies = std::get_if<PromptWithReplies>(&example)) {
    add_replies(*replies, row);
  } else if (const auto* tokens = std::get_if<LabelledTokens>(&example)) {
    add_tokens(*tokens, row);
  } else if (const auto* document = std::get_if<Document>(&example)) {
    row.prompt = document->text;
  }
}

void RowDescriber::add_replies(const PromptWithReplies& example, RowContent& row) const {
  const auto reply = [&](std::size_t index) {
    RowContent content;
    if (index < example.replies.size()) add_chat(example.chat(index), content);
    return content;
  };
  RowContent first = reply(0);
  row.reference = std::move(first.reference);
  if (example.replies.empty() || !example.replies.front().is_good.has_value()) {
    // The model samples from the bare prompt, whatever the reference looks like.
    const Chat& prompt = example.prompt;
    row.prompt = readable_prompt(prompt.messages, constant_system_);
    if (detail_ == RowDetail::kPromptIds) {
      row.prompt_ids = format_.encode_prompt(prompt.messages, prompt.tools, prompt.variables);
    }
    return;
  }
  row.prompt = std::move(first.prompt);
  row.prompt_ids = std::move(first.prompt_ids);
  if (example.replies.size() == 2) {
    row.rejected = reply(1).reference;
  } else {
    row.label = example.replies.front().is_good;
  }
}

void RowDescriber::add_chat(const Chat& chat, RowContent& row) const {
  std::optional<Exchange> exchange = last_exchange(chat.messages);
  if (!exchange) return;
  row.prompt = readable_prompt(exchange->prompt, constant_system_);
  row.reference = text::ThoughtReader(thoughts_).read(exchange->reply);
  if (exchange->prompt.empty()) return;
  if (detail_ == RowDetail::kPromptIds)
    row.prompt_ids = format_.encode_prompt(exchange->prompt, chat.tools, chat.variables);
  if (exchange->calls_tools || (detail_ == RowDetail::kPromptIds && !empty_thoughts_.empty()))
    follow_template(chat, *exchange, row);
}

/// Adjusts the row where the template trains on more than the reply's text.
void RowDescriber::follow_template(const Chat& chat, const Exchange& exchange, RowContent& row) const {
  const LabelledTokens sample = std::move(format_.encode_chat(chat.messages, chat.tools, chat.variables).front());
  ReplySpan reply = find_last_reply(sample.labels);
  const std::span<const Token> ids = std::span(sample.input_ids).first(reply.end);
  // With this block in its prompt, a base model answers at once too, instead of being cut off while it thinks.
  for (const std::vector<Token>& block : empty_thoughts_) {
    if (std::ranges::mismatch(block, ids.subspan(reply.begin)).in1 != block.end()) continue;
    reply.begin += block.size();
    if (!row.prompt_ids.empty()) std::ranges::copy(block, std::back_inserter(row.prompt_ids));
    break;
  }
  // Each template writes a tool call in its own way, and the model answers in that way.
  if (exchange.calls_tools) row.reference = decode_reply(format_, ids.first(reply.begin), ids.subspan(reply.begin));
}

void RowDescriber::add_tokens(const LabelledTokens& tokens, RowContent& row) const {
  const ReplySpan reply = find_last_reply(tokens.labels);
  const std::span<const Token> prompt = std::span(tokens.input_ids).first(reply.begin);
  row.prompt = format_.decode(prompt);
  if (reply.begin == reply.end) return;
  row.reference =
      decode_reply(format_, prompt, std::span(tokens.input_ids).subspan(reply.begin, reply.end - reply.begin));
  if (detail_ == RowDetail::kPromptIds) row.prompt_ids.assign(prompt.begin(), prompt.end());
}

}  // namespace trainyard
