#pragma once

#include <array>
#include <string>
#include <vector>

#include "base/json.h"
#include "text/chat/template_traits.h"

// From messages in OpenAI's format to those that one template needs.

namespace trainyard::text {

/// The field that is false in a reply which carries no loss.
constexpr const char* kTrainField = "train";

/// Where a message may have its reasoning.
inline constexpr std::array<const char*, 3> kReasoningFields = {"reasoning_content", "thinking", "reasoning"};

struct Call {
  std::string id;
  std::string name;
  Json arguments;
};

/// A message with its role converted, its reasoning set apart and its text guarded.
struct Turn {
  std::size_t number = 0;  ///< Of the message, from 1.
  std::string role;
  std::string content;
  Json object;  ///< Of a result that is one. `content` is its JSON.
  std::string reasoning;
  /// What stands before `content` where the template has no field for reasoning: the whole think block.
  std::string think_block;
  std::vector<Call> calls;
  Json others = Json::object();  ///< The remaining fields, such as tool_call_id.
  bool is_trained = false;

  [[nodiscard]] bool is_reply() const { return role == "assistant"; }
  /// As the template takes it.
  [[nodiscard]] Json message(const TemplateTraits& traits) const;
};

/// These throw InputError where the template has no place for a part of the chat.
std::vector<Turn> read_turns(const Json& messages, const TemplateTraits& traits);
Json convert_tools(const Json& tools, const TemplateTraits& traits);

[[noreturn]] void refuse_loss_of(std::string_view field);

/// How reasoning is written inline, as by DeepSeek-R1 and Qwen 3.
std::string think_block_of(const std::string& reasoning);

}  // namespace trainyard::text
