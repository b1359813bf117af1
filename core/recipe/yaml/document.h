#pragma once

#include <yaml-cpp/yaml.h>

#include <stdexcept>
#include <string>

namespace trainyard {

class YamlError : public std::runtime_error {
 public:
  YamlError(const YAML::Mark& mark, const std::string& sentence) : std::runtime_error(sentence), line_(mark.line + 1) {}

  [[nodiscard]] int line() const { return line_; }

 private:
  int line_;
};

/// The one document in `text`, which may be indented with tabs throughout. Throws YamlError for bad syntax, a second
/// document, and one that is too deep or, with its aliases written out, too large.
YAML::Node load_yaml_as_written(const std::string& text);

/// The same with each merge key (`<<`) replaced by what it brings.
YAML::Node load_yaml_value(const std::string& text);

/// The same for a whole recipe. A top-level key that is no setting and holds only what aliases use is left out.
YAML::Node load_yaml_document(const std::string& text);

/// A top-level key that is the author's own, such as a place for anchors. It is never read as a setting.
inline bool is_extension_key(const std::string& key) { return key.starts_with("x-"); }

}  // namespace trainyard
