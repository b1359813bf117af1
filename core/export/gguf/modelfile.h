#pragma once

#include <string>
#include <vector>

#include "export/gguf/vocabulary.h"

namespace trainyard::gguf {

/// Returns Ollama's Modelfile for the GGUF file `gguf_name` next to it. `bos_text` is the result of
/// describe_vocabulary(). Ollama uses Go templates, so one is derived from how the Jinja template renders probe chats.
std::string ollama_modelfile(const std::string& gguf_name, const TokenizerExport& use, const std::string& bos_text,
                             const Json& generation_config, std::vector<std::string>& notices);

}  // namespace trainyard::gguf
