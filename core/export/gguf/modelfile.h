#pragma once

#include <string>
#include <vector>

#include "export/gguf/vocabulary.h"

namespace trainyard::gguf {

/// Ollama's Modelfile for the GGUF file of that name beside it. `added_first` is what describe_vocabulary() returned.
/// Ollama's templates are Go's, so one is derived from what the Jinja template makes of chats, and checked against it.
std::string ollama_modelfile(const std::string& gguf_name, const TextUse& use, const std::string& added_first,
                             const Json& generation_config, std::vector<std::string>& notices);

}  // namespace trainyard::gguf
