#pragma once

#include <string>

#include "export/gguf/chat_frames.h"

namespace trainyard::gguf {

/// The template in Go's language, for Ollama. It leaves out `added_first`, the token that Ollama puts first by itself.
std::string go_template(const ChatFrames& frames, const std::string& added_first);

}  // namespace trainyard::gguf
