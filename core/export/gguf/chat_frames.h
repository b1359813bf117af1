#pragma once

#include <compare>
#include <map>
#include <optional>
#include <string>

#include "text/chat/text_format.h"

// A Jinja template as the texts that it puts between the contents of messages, learnt by rendering chats.

namespace trainyard::gguf {

enum class Turn : std::uint8_t { kEdge, kUser, kReply, kCalls, kResult };

/// Where a text stands: between two turns, or at an edge of the prompt. A turn of calls begins as a reply does.
struct Gap {
  Turn before = Turn::kEdge;
  Turn after = Turn::kEdge;
  bool opens_last_question = false;  ///< Some templates put the system message or the tools there.

  auto operator<=>(const Gap&) const = default;
};

// In a frame, these stand for the system message, and for the list of tools as whole schemas or as their functions.
constexpr char kSystemMark = '\x01';
constexpr char kToolsMark = '\x02';
constexpr char kFunctionsMark = '\x03';

using Frames = std::map<Gap, std::string>;

/// A turn of calls is: [content `after_content`] `opening` name `before_arguments` arguments [`between_calls` name ...]
struct ToolSyntax {
  std::string between_tools;
  std::optional<std::string> after_content;  ///< Empty where the template drops text beside calls.
  std::string opening;
  std::string before_arguments;
  std::string between_calls;
};

struct ChatFrames {
  Frames plain;
  Frames with_system;
  /// The rest is there only if the template's tools and calls are JSON in frames that never vary.
  std::optional<ToolSyntax> syntax;
  Frames with_tools;
  Frames with_both;
};

/// Empty if the template frames turns too unevenly.
std::optional<ChatFrames> learn_frames(const TextFormat& format);

/// Whether the template shows the model a chat's tools.
bool shows_tools(const TextFormat& format);

}  // namespace trainyard::gguf
