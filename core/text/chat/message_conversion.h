#pragma once

#include <array>
#include <string>
#include <vector>

#include "base/json.h"
#include "text/chat/template_capabilities.h"

// Converts messages in the OpenAI format to the form that a particular chat template expects.

namespace trainyard::text {

/// A reply with this field set to false is masked out of the loss.
constexpr const char* kTrainField = "train";

/// The fields in which a message may carry its reasoning.
inline constexpr std::array<const char*, 3> kReasoningFields = {"reasoning_content", "thinking", "reasoning"};

struct ToolCall {
  std::string id;
  std::string name;
  Json arguments;
};

/// A message with its role converted, its reasoning separated and its special tokens escaped.
struct Turn {
  std::size_t number = 0;  ///< The message's position in the chat, counted from 1.
  std::string role;
  std::string content;
  Json result_object;  ///< Set if a tool result is a JSON object or array. `content` is then its serialization.
  std::string reasoning;
  /// The full think block, which goes before `content` if the template has no reasoning field.
  std::string think_block;
  std::vector<ToolCall> calls;
  Json extra_fields = Json::object();  ///< The remaining fields, such as tool_call_id.
  bool is_trained = false;

  [[nodiscard]] bool is_reply() const { return role == "assistant"; }
  /// Returns the message in the form that the template expects.
  [[nodiscard]] Json message(const TemplateCapabilities& caps) const;
};

/// Both throw InputError if the template cannot represent part of the chat.
std::vector<Turn> convert_messages(const Json& messages, const TemplateCapabilities& caps);
Json convert_tools(const Json& tools, const TemplateCapabilities& caps);

/// Throws InputError for a field that the template would silently drop.
[[noreturn]] void throw_dropped_field(std::string_view field);

/// Wraps reasoning in <think> tags, as DeepSeek-R1 and Qwen 3 do.
std::string think_block_of(const std::string& reasoning);

}  // namespace trainyard::text
