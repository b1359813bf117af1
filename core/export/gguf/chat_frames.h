#pragma once

#include <compare>
#include <map>
#include <optional>
#include <string>

#include "text/chat/text_format.h"

// Infers a Jinja chat template's frames, the fixed texts between the contents of messages, by rendering probe chats.

namespace trainyard::gguf {

enum class Turn : std::uint8_t { kEdge, kUser, kReply, kCalls, kResult };

/// A frame's position: between two turns, or at the start or end of the prompt. A tool-call turn starts like a reply.
struct Gap {
  Turn before = Turn::kEdge;
  Turn after = Turn::kEdge;
  bool opens_last_question = false;  ///< Some templates put the system message or the tools there.

  auto operator<=>(const Gap&) const = default;
};

// Placeholders in a frame for the system message, and for the tool list as full schemas or as only their functions.
constexpr char kSystemMark = '\x01';
constexpr char kToolsMark = '\x02';
constexpr char kFunctionsMark = '\x03';

using Frames = std::map<Gap, std::string>;

/// A turn of calls is: [content `after_content`] `opening` name `before_arguments` arguments [`between_calls` name ...]
struct ToolSyntax {
  std::string between_tools;
  std::optional<std::string> after_content;  ///< Empty if the template drops text next to calls.
  std::string opening;
  std::string before_arguments;
  std::string between_calls;
};

struct ChatFrames {
  Frames plain;
  Frames with_system;
  /// This and the following are set only if the template prints tools and calls as JSON inside fixed frames.
  std::optional<ToolSyntax> syntax;
  Frames with_tools;
  Frames with_both;
};

/// Returns nothing if the template's frames are not consistent from chat to chat.
std::optional<ChatFrames> learn_frames(const TextFormat& format);

/// Whether the template includes a chat's tools in the prompt.
bool shows_tools(const TextFormat& format);

}  // namespace trainyard::gguf
