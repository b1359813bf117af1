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
YAML::Node load_yaml_document(const std::string& text);

}  // namespace trainyard
