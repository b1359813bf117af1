#pragma once

#include <nlohmann/json.hpp>
#include <stdexcept>
#include <string>

namespace trainyard::text {

/// A part of tokenizer.json. Unlike Json, it looks up a key of the vocabulary quickly.
using Description = nlohmann::json;

/// What is wrong with a description. Whoever read the file adds its name.
class DescriptionError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

[[noreturn]] inline void refuse_component(const std::string& role, const std::string& name) {
  throw DescriptionError("The " + role + " '" + name + "' is not supported. Use a model with another tokenizer.");
}

/// nlohmann's message without the tag that opens it.
inline std::string problem_of(const Description::exception& error) {
  const std::string message = error.what();
  return message.substr(message.find("] ") + 2);
}

/// Null where the key is absent.
inline const Description& member(const Description& object, const char* key) {
  static const Description absent;
  const auto found = object.find(key);
  return found == object.end() ? absent : *found;
}

inline bool flag(const Description& object, const char* key, bool otherwise = false) {
  const Description& value = member(object, key);
  return value.is_null() ? otherwise : value.get<bool>();
}

/// Calls `visit(type, component)` for a stage's components in order, looking through any "Sequence" whose list is
/// under `list_key`.
template <typename Visit>
void for_each_component(const Description& stage, const char* list_key, const Visit& visit) {
  if (stage.is_null()) return;
  const auto type = stage.at("type").get<std::string>();
  if (type != "Sequence") {
    visit(type, stage);
    return;
  }
  for (const Description& component : stage.at(list_key)) for_each_component(component, list_key, visit);
}

}  // namespace trainyard::text
