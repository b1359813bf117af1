#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "base/json.h"

namespace trainyard {

/// A config.json, or an object inside it, read field by field. A null field counts as absent, and every fault is a
/// FileError that names the field.
class ModelConfig {
 public:
  ModelConfig(std::filesystem::path file, Json values);
  static ModelConfig read(const std::filesystem::path& file);

  [[nodiscard]] const std::filesystem::path& file() const { return file_; }
  [[nodiscard]] const Json& values() const { return values_; }
  [[nodiscard]] bool has(const std::string& field) const;
  /// Fills in the fields that are left out. A null one stays so, since transformers tells the two apart.
  [[nodiscard]] ModelConfig with_defaults(const Json& defaults) const;

  /// A whole number, `least` or more.
  [[nodiscard]] std::int64_t size(const std::string& field, std::int64_t fallback, std::int64_t least = 1) const;
  /// A number that is not negative.
  [[nodiscard]] double number(const std::string& field, double fallback) const;
  [[nodiscard]] double probability(const std::string& field, double fallback) const;
  [[nodiscard]] bool flag(const std::string& field, bool fallback) const;
  [[nodiscard]] std::string text(const std::string& field, const std::string& fallback) const;
  /// A list of texts; empty if absent.
  [[nodiscard]] std::vector<std::string> texts(const std::string& field) const;
  [[nodiscard]] ModelConfig section(const std::string& field) const;

  /// Refuses the model if the field is set to anything else, since that would change maths that we do not have.
  void require(const std::string& field, const Json& supported) const;
  [[noreturn]] void refuse(const std::string& field, const std::string& reason) const;

 private:
  std::filesystem::path file_;
  Json values_;
};

}  // namespace trainyard
