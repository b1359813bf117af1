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

/// Renders chats as transformers' apply_chat_template does, once they are converted to what the template needs.
class ChatTemplate {
 public:
  /// `special_tokens` become variables, such as bos_token. `tokenizer` must outlive this. A template `for_tools` is
  /// never used without them. `now` is the time that it prints. Throws SettingError if it cannot render a chat.
  ChatTemplate(TemplateSource source, const std::map<std::string, std::string>& special_tokens,
               const Tokenizer& tokenizer, bool for_tools, std::time_t now = std::time(nullptr));

  /// The given one, with a generation prompt added if it had none.
  [[nodiscard]] const TemplateSource& source() const { return source_; }
  /// What closes a reply, such as "<|im_end|>".
  [[nodiscard]] const std::string& end_of_turn() const { return traits_.end_of_turn; }

  /// `variables` is null or an object. The texts have guards. These throw InputError.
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
  TemplateTraits traits_;
};

/// `source` with these variables set wherever its caller leaves them out. An export then needs no arguments to give
/// the prompts of training. Throws SettingError.
TemplateSource with_defaults(TemplateSource source, const Json& variables);

}  // namespace trainyard::text
