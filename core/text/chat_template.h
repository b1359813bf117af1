#pragma once

#include <ctime>
#include <map>
#include <string>
#include <vector>

#include "base/json.h"
#include "text/jinja/syntax.h"
#include "text/own_templates.h"
#include "text/reply_finder.h"

namespace trainyard::text {

class Tokenizer;

struct RenderedChat {
  std::string text;
  /// Each assistant reply, with its reasoning, its tool calls and its end-of-turn marker.
  std::vector<Span> replies;
};

/// Renders chats as transformers' apply_chat_template does, and finds the replies in the result.
class ChatTemplate {
 public:
  /// `special_tokens` become variables, such as bos_token. `tokenizer` must outlive this. A template `for_tools` is
  /// never used without them. Throws SettingError if the template cannot render a chat.
  ChatTemplate(TemplateSource source, const std::map<std::string, std::string>& special_tokens,
               const Tokenizer& tokenizer, bool for_tools);

  /// What the template closes a reply with, such as "<|im_end|>"; empty if nothing.
  [[nodiscard]] const std::string& end_of_turn() const { return shape_.end_of_turn; }

  /// These throw InputError.
  [[nodiscard]] RenderedChat render_chat(const Json& messages, const Json& tools) const;
  [[nodiscard]] std::string render_prompt(const Json& messages, const Json& tools) const;

 private:
  [[nodiscard]] Render with_tools(const jinja::Value& tools) const;

  TemplateSource source_;
  const Tokenizer* tokenizer_;
  jinja::Block program_;
  jinja::Entries variables_;
  /// Read once, so that renderings can be compared, and a data set has one date, even across midnight.
  std::time_t now_ = std::time(nullptr);
  ReplyShape shape_;
};

}  // namespace trainyard::text
