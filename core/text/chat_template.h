#pragma once

#include <ctime>
#include <map>
#include <string>
#include <vector>

#include "base/json.h"
#include "text/jinja/syntax.h"
#include "text/piece.h"

namespace trainyard::text {

class Tokenizer;

struct TemplateSource {
  std::string text;
  /// For messages: a path, or a built-in template's name.
  std::string origin;
};

struct RenderedChat {
  std::string text;
  /// Each assistant reply, with its end-of-turn marker.
  std::vector<Span> replies;
};

/// Renders chats as transformers' apply_chat_template does, and finds the replies in the result.
class ChatTemplate {
 public:
  /// `special_tokens` become variables, such as bos_token. `tokenizer` must outlive this. Throws SettingError if
  /// the template cannot render a chat.
  ChatTemplate(TemplateSource source, const std::map<std::string, std::string>& special_tokens,
               const Tokenizer& tokenizer);

  [[nodiscard]] const std::string& source() const { return source_.text; }
  /// What the template closes a reply with, such as "<|im_end|>"; empty if nothing.
  [[nodiscard]] const std::string& end_of_turn() const { return end_of_turn_; }

  /// These throw InputError.
  [[nodiscard]] RenderedChat render_chat(const Json& messages, const Json& tools) const;
  [[nodiscard]] std::string render_prompt(const Json& messages, const Json& tools) const;

 private:
  struct Chat;

  [[nodiscard]] std::string render(const Chat& chat, const jinja::Values& messages, bool open_reply) const;
  [[nodiscard]] std::string text_after_a_reply() const;
  void find_end_of_turn();
  [[nodiscard]] std::size_t closing_size(std::string_view after, bool calls_tools) const;
  [[nodiscard]] Span find_reply(const Chat& chat, std::size_t index) const;
  [[nodiscard]] std::size_t end_of_header(const Chat& chat, std::size_t index, std::size_t otherwise) const;

  TemplateSource source_;
  const Tokenizer* tokenizer_;
  jinja::Block program_;
  jinja::Entries variables_;
  std::string end_of_turn_;
  /// The bytes between a plain reply and its end-of-turn marker.
  std::size_t end_of_turn_gap_ = 0;
};

}  // namespace trainyard::text
