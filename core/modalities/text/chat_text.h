#pragma once

#include <optional>
#include <span>
#include <string>

#include "modalities/text/3_row_to_example.h"
#include "text/chat/text_format.h"

// A chat as a person reads it beside a model's answer.

namespace trainyard {

/// A chat, divided at its last trained reply. Whatever follows that reply is dropped.
struct Exchange {
  Json prompt;  ///< The messages before the reply.
  std::string reply;
  bool calls_tools = false;
};

/// Returns nothing if no reply is trained.
std::optional<Exchange> last_exchange(const Json& messages);

/// Returns a lone user message as it is, and several messages as "role: text" lines. A system message that equals
/// `constant_system` is left out.
std::string readable_prompt(const Json& messages, const std::string& constant_system);

/// The text of a ready-made reply, as generation would give it: without the token that ends it.
std::string decode_reply(const TextFormat& format, std::span<const Token> prompt, std::span<const Token> reply);

/// Returns the system message that the file's first chats all have, or else "". Throws FileError.
std::string find_constant_system(const DataFile& file, const ExampleParser& parser);

}  // namespace trainyard
