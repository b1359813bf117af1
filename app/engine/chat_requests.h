#pragma once

#include <cstdint>
#include <istream>
#include <optional>
#include <string>

// What `chat` reads, as typed or as JSON Lines.

namespace trainyard::engine {

struct ChatRequest {
  enum class Kind : std::uint8_t { kAsk, kClear, kUndo, kRetry, kSystem, kHelp, kExit };

  Kind kind = Kind::kAsk;
  std::string content;
};

inline constexpr const char* kChatHelp = R"(/clear          Forget all that was said
/undo           Take back the last question and its reply
/retry          Answer the last question again, with the next seed
/system [TEXT]  Set the system message, or remove it
/exit           End the chat, as Ctrl-D does
A line that ends in \ goes on in the next. Ctrl-C stops a reply.)";

/// Passes over blank lines, and is empty at the input's end. Throws InputError for a line that is no request, and can
/// then be called again.
std::optional<ChatRequest> read_chat_request(std::istream& input, bool json);

}  // namespace trainyard::engine
