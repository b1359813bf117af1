#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "base/json.h"

namespace trainyard {

/// Typed access to a config.json, or to an object inside it. A null field counts as absent. Every error is a FileError
/// that names the field.
class ModelConfig {
 public:
  ModelConfig(std::filesystem::path file, Json values);
  static ModelConfig read(const std::filesystem::path& file);

  [[nodiscard]] const std::filesystem::path& file() const { return file_; }
  [[nodiscard]] const Json& values() const { return values_; }
  [[nodiscard]] bool has(const std::string& field) const;
  /// Fills in missing fields. A null field stays null, because transformers distinguishes the two.
  [[nodiscard]] ModelConfig with_defaults(const Json& defaults) const;
  /// Replaces fields.
  [[nodiscard]] ModelConfig with(const Json& changes) const;

  /// An integer, at least `min`.
  [[nodiscard]] std::int64_t size(const std::string& field, std::int64_t default_value, std::int64_t min = 1) const;
  /// A non-negative number.
  [[nodiscard]] double number(const std::string& field, double default_value) const;
  [[nodiscard]] double probability(const std::string& field, double default_value) const;
  [[nodiscard]] bool flag(const std::string& field, bool default_value) const;
  [[nodiscard]] std::string text(const std::string& field, const std::string& default_value) const;
  /// A list of strings; empty if absent.
  [[nodiscard]] std::vector<std::string> texts(const std::string& field) const;
  /// A list of non-negative numbers; empty if absent.
  [[nodiscard]] std::vector<double> numbers(const std::string& field) const;
  [[nodiscard]] ModelConfig section(const std::string& field) const;

  /// Throws if the field has any other value, which would need a computation that is not implemented.
  void require(const std::string& field, const Json& supported) const;
  [[noreturn]] void refuse(const std::string& field, const std::string& reason) const;

 private:
  std::filesystem::path file_;
  Json values_;
};

}  // namespace trainyard
