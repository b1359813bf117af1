#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "text/chat/thoughts.h"

namespace trainyard::text {

class Tokenizer;

/// Placeholder content for probing a template. Digits survive trimming, case changes and JSON encoding.
constexpr std::string_view kPlaceholder = "9027182818284";

/// The format in which a template expects a tool call.
struct ToolCallFormat {
  bool is_flat = false;             ///< {name, arguments} instead of {function: {name, arguments}}.
  bool has_text_arguments = false;  ///< Arguments are a JSON string instead of an object.
  bool has_null_content = false;    ///< Content is null, not "", when the message has no text.
  bool has_short_id = false;        ///< Ids must be nine letters or digits, as for Mistral.

  [[nodiscard]] Json call(const std::string& id, const std::string& name, const Json& arguments) const;
};

/// What a chat template supports and requires. Detected by rendering small chats, never from the model's name.
struct TemplateCapabilities {
  std::string bos_token;  ///< Empty if the tokenizer has none.
  std::string eos_token;
  std::string end_of_turn;  ///< Such as "<|im_end|>". The EOS token if the template renders nothing after a reply.
  /// The token that ends a reply's tool calls in place of `end_of_turn`, such as gpt-oss's "<|call|>". Usually empty.
  std::string end_of_calls;
  /// The assistant header, for a template that ignores add_generation_prompt. Otherwise empty.
  std::string missing_header;
  bool requires_system = false;
  bool supports_system = false;
  bool supports_developer = false;
  std::string result_role = "tool";
  bool supports_object_results = false;  ///< Tool results go through tojson, which would quote a JSON string.
  bool supports_tools = false;
  bool supports_bare_tools = false;     ///< Accepts tools without the {type: function, function: ...} wrapper.
  std::optional<ToolCallFormat> calls;  ///< Empty if the template does not render tool calls.
  bool supports_reasoning_field = false;
  bool parses_think_tags = false;
  ThoughtSyntax thoughts;

  /// The special tokens that separate turns. Inside a message they are escaped.
  std::vector<std::string> turn_delimiters;
  /// `turn_delimiters` plus the template's other special tokens, such as [TOOL_CALLS], which only a reply may contain.
  std::vector<std::string> all_delimiters;
};

/// Renders messages and tools with the template being probed.
using RenderJson = std::function<std::string(const Json& messages, const Json& tools, bool add_generation_prompt)>;

/// Probes the template whose text is `source`. Returns nullopt if it does not render assistant replies. A `for_tools`
/// template is always rendered with tools. `named_tokens` maps names such as eos_token to their text. Propagates errors
/// from rendering a single question and answer.
std::optional<TemplateCapabilities> detect_capabilities(const RenderJson& render, std::string_view source,
                                                        bool for_tools, const Tokenizer& tokenizer,
                                                        const std::map<std::string, std::string>& named_tokens);

/// Serializes `value` as the template's `tojson` filter does.
std::string json_text(const Json& value);

}  // namespace trainyard::text
