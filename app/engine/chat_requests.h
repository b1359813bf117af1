#pragma once

#include <cstdint>
#include <istream>
#include <optional>
#include <string>

// Parses the input of `chat`: typed text and slash commands, or JSON Lines.

namespace trainyard::engine {

struct ChatRequest {
  enum class Kind : std::uint8_t { kAsk, kClear, kUndo, kRetry, kSystem, kHelp, kExit };

  Kind kind = Kind::kAsk;
  std::string content;
};

inline constexpr const char* kChatHelp = R"(/clear          Clear the chat history
/undo           Remove the last question and its reply
/retry          Answer the last question again, with the next seed
/system [TEXT]  Set the system message, or remove it
/exit           End the chat, as Ctrl-D does
A line that ends in \ continues on the next line. Ctrl-C stops a reply.)";

/// Skips blank lines, and returns nothing at the end of the input. Throws InputError for an invalid line, after which
/// it can be called again.
std::optional<ChatRequest> read_chat_request(std::istream& input, bool json);

}  // namespace trainyard::engine
