#pragma once

#include <yaml-cpp/yaml.h>

#include <stdexcept>
#include <string>

// Loads YAML with size limits, merge keys and tab indentation, none of which yaml-cpp provides.

namespace trainyard {

class YamlError : public std::runtime_error {
 public:
  YamlError(const YAML::Mark& mark, const std::string& message) : std::runtime_error(message), line_(mark.line + 1) {}

  [[nodiscard]] int line() const { return line_; }

 private:
  int line_;
};

/// Parses the single document in `text`, which may be indented entirely with tabs. Throws YamlError for bad syntax, a
/// second document, or one that is too deep or too large once its aliases are expanded.
YAML::Node load_yaml_as_written(const std::string& text);

/// Like load_yaml_as_written(), and also expands merge keys (`<<`).
YAML::Node load_yaml_value(const std::string& text);

/// Like load_yaml_value(), for a whole recipe. Drops unknown top-level keys that only define anchors for aliases.
YAML::Node load_yaml_document(const std::string& text);

/// Returns whether a top-level key is a user extension (for example, to hold anchors), which is never read as a
/// setting.
inline bool is_extension_key(const std::string& key) { return key.starts_with("x-"); }

}  // namespace trainyard
