#pragma once

#include <nlohmann/json.hpp>
#include <stdexcept>
#include <string>

// Helpers for reading tokenizer.json.

namespace trainyard::text {

/// tokenizer.json or a part of it. Unlike the insertion-ordered Json, it has fast key lookup, which a vocabulary needs.
using TokenizerJson = nlohmann::json;

/// An invalid or unsupported tokenizer. The code that read the file adds the file's name.
class TokenizerError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

[[noreturn]] inline void throw_unsupported(const std::string& role, const std::string& name) {
  throw TokenizerError("The " + role + " '" + name + "' is not supported. Use a model with another tokenizer.");
}

/// Returns nlohmann's message without its leading [json.exception...] tag.
inline std::string problem_of(const TokenizerJson::exception& error) {
  const std::string message = error.what();
  return message.substr(message.find("] ") + 2);
}

/// Returns null if the key is missing.
inline const TokenizerJson& member(const TokenizerJson& object, const char* key) {
  static const TokenizerJson absent;
  const auto found = object.find(key);
  return found == object.end() ? absent : *found;
}

inline bool flag(const TokenizerJson& object, const char* key, bool default_value = false) {
  const TokenizerJson& value = member(object, key);
  return value.is_null() ? default_value : value.get<bool>();
}

/// Calls `visit(type, component)` for each component of a pipeline stage, flattening any "Sequence" whose list is under
/// `list_key`.
template <typename Visit>
void for_each_component(const TokenizerJson& stage, const char* list_key, const Visit& visit) {
  if (stage.is_null()) return;
  const auto type = stage.at("type").get<std::string>();
  if (type != "Sequence") {
    visit(type, stage);
    return;
  }
  for (const TokenizerJson& component : stage.at(list_key)) for_each_component(component, list_key, visit);
}

}  // namespace trainyard::text
