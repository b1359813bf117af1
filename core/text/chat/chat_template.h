#pragma once

#include <ctime>
#include <map>
#include <string>
#include <vector>

#include "base/json.h"
#include "text/chat/chat_samples.h"
#include "text/jinja/syntax.h"
#include "text/tokenizer/model_templates.h"

namespace trainyard::text {

/// A compiled Jinja chat template. Converts messages to the form that the template expects, then renders them as
/// transformers' apply_chat_template does.
class ChatTemplate {
 public:
  /// `special_tokens` become template variables, such as bos_token. `tokenizer` must outlive this object. A `for_tools`
  /// template is always rendered with tools. `now` is the time that strftime_now() reports. Throws SettingError if the
  /// template cannot render a simple chat.
  ChatTemplate(TemplateSource source, const std::map<std::string, std::string>& special_tokens,
               const Tokenizer& tokenizer, bool for_tools, std::time_t now = std::time(nullptr));

  /// The template's source, with a generation prompt appended if it had none.
  [[nodiscard]] const TemplateSource& source() const { return source_; }
  /// The text that ends a reply, such as "<|im_end|>".
  [[nodiscard]] const std::string& end_of_turn() const { return caps_.end_of_turn; }
  /// The token that ends tool calls instead, or empty.
  [[nodiscard]] const std::string& end_of_calls() const { return caps_.end_of_calls; }
  /// If false, a system message is put at the start of the first user message.
  [[nodiscard]] bool supports_system() const { return caps_.supports_system; }

  /// `variables` is null or an object. The results are still escaped (text/token_escaping.h). Both throw InputError.
  [[nodiscard]] std::vector<ChatSample> render_chat(const Json& messages, const Json& tools,
                                                    const Json& variables = {}) const;
  [[nodiscard]] std::string render_prompt(const Json& messages, const Json& tools, const Json& variables = {}) const;

 private:
  [[nodiscard]] Render renderer(const Json& tools, const Json& variables) const;

  TemplateSource source_;
  const Tokenizer* tokenizer_;
  jinja::Block program_;
  jinja::Entries variables_;
  std::time_t now_;
  TemplateCapabilities caps_;
};

/// Returns `source` with `variables` as defaults, so that an exported template produces the training prompts without
/// extra arguments. Throws SettingError.
TemplateSource with_defaults(TemplateSource source, const Json& variables);

}  // namespace trainyard::text
