#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace trainyard::text {

class Tokenizer;

constexpr std::string_view kThinkOpen = "<think>";
constexpr std::string_view kThinkClose = "</think>";

/// A text that no template holds. Digits pass unchanged through trimming, changes of case and JSON.
constexpr std::string_view kStandIn = "9027182818284";

/// The form in which a template takes a tool call.
struct CallForm {
  bool is_flat = false;             ///< {name, arguments}, and not {function: {name, arguments}}.
  bool has_text_arguments = false;  ///< JSON in a string, and not an object.
  bool has_null_content = false;    ///< Where no text is beside the call.
  bool has_short_id = false;        ///< Nine letters and digits.

  [[nodiscard]] Json call(const std::string& id, const std::string& name, const Json& arguments) const;
};

/// What a chat template needs and prints. It is learnt by rendering small chats, and never from the model's name.
struct TemplateTraits {
  std::string begin_token;  ///< The tokenizer's, or empty.
  std::string end_token;
  std::string end_of_turn;  ///< Such as "<|im_end|>". The end token if it closes a reply with nothing.
  /// What it prints before a reply but leaves out of a prompt, since it ignores add_generation_prompt.
  std::string missing_header;
  bool needs_system = false;
  bool takes_system = false;
  bool takes_developer = false;
  std::string result_role = "tool";
  bool takes_object_results = false;  ///< It prints them as JSON, and would quote a string of JSON.
  bool prints_tools = false;
  bool takes_bare_tools = false;  ///< Without {type: function, function: ...} around each.
  std::optional<CallForm> calls;  ///< Empty if it prints none.
  bool prints_reasoning_field = false;
  bool reads_think_tags = false;

  /// The tokens that tell turns apart. Inside a message they are text.
  std::vector<std::string> turn_delimiters;
  /// Those and its other special tokens, such as [TOOL_CALLS], which only a reply may hold.
  std::vector<std::string> all_delimiters;
};

/// Renders messages and tools; with `as_prompt`, up to where the next reply begins.
using RenderJson = std::function<std::string(const Json& messages, const Json& tools, bool as_prompt)>;

/// Nothing if the template, whose text is `source`, prints no reply. A template `for_tools` is never rendered without
/// them. `named_tokens` has eos_token and its kin. Throws what `render` throws for one question and answer.
std::optional<TemplateTraits> learn_traits(const RenderJson& render, std::string_view source, bool for_tools,
                                           const Tokenizer& tokenizer,
                                           const std::map<std::string, std::string>& named_tokens);

/// As the template's `tojson` prints it.
std::string json_text(const Json& value);

}  // namespace trainyard::text
