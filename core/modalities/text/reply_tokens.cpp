#include "modalities/text/reply_tokens.h"

#include <algorithm>
#include <limits>

#include <utility>
#include "data/example.h"
#include "modalities/text/row_fields.h"

namespace trainyard {
namespace {

/// Without a template, a prompt and its reply are one text, so a token may span both.
LabelledTokens encode_as_one_text(const TextFormat& format, Chat chat, std::size_t reply) {
  Json& before = chat.messages[reply - 1];
  Json& after = chat.messages[reply];
  const bool can_join = !is_reply(before) && before["content"].is_string();
  if (can_join) {
    before["content"].get_ref<std::string&>() += std::exchange(after["content"], "").get<std::string>();
  }
  LabelledTokens tokens = std::move(format.encode_chat(chat.messages, chat.tools, chat.variables).front());
  // The text may have ended with EOS already.
  std::vector<Token>& ids = tokens.input_ids;
  if (can_join && ids.size() > 1 && ids[ids.size() - 2] == format.eos_token_id()) ids.pop_back();
  return tokens;
}

}  // namespace

std::vector<LabelledTokens> encode_replies(const TextFormat& format, const PromptWithReplies& example) {
  const Chat& prompt = example.prompt;
  std::vector<LabelledTokens> sequences;
  sequences.reserve(example.replies.size());
  std::int64_t start = std::numeric_limits<std::int64_t>::max();
  for (std::size_t reply = 0; reply < example.replies.size(); ++reply) {
    const Chat chat = example.chat(reply);
    const LabelledTokens& tokens = sequences.emplace_back(
        format.has_chat_template() ? std::move(format.encode_chat(chat.messages, chat.tools, chat.variables).front())
                                   : encode_as_one_text(format, chat, prompt.messages.size()));
    if (format.has_chat_template() && example.replies[reply].messages.size() == 1) {
      start = std::min(start, prompt_length(tokens));
      continue;
    }
    // The labels do not show where this reply begins.
    const std::vector<Token> ids = format.encode_prompt(prompt.messages, prompt.tools, prompt.variables);
    start = std::min<std::int64_t>(start, std::ranges::mismatch(ids, tokens.input_ids).in1 - ids.begin());
  }
  for (LabelledTokens& tokens : sequences) {
    tokens.labels = tokens.input_ids;
    std::fill_n(tokens.labels.begin(), start, kNoLoss);
  }
  return sequences;
}

}  // namespace trainyard
