#pragma once

#include <string>

#include "export/gguf/chat_frames.h"

namespace trainyard::gguf {

/// Returns the chat template as a Go template for Ollama. It omits `bos_text`, the token that Ollama prepends itself.
std::string go_template(const ChatFrames& frames, const std::string& bos_text);

}  // namespace trainyard::gguf
