#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/json.h"
#include "modalities/text/fields/column_text.h"

namespace trainyard {

/// The data.columns setting, which maps each role to a field name or to a text with {field} placeholders.
class ColumnMap {
 public:
  /// Throws SettingError for an unknown role, or roles that exclude each other.
  explicit ColumnMap(std::map<std::string, std::string> setting);

  [[nodiscard]] bool has(const std::string& role) const { return by_role_.contains(role); }
  [[nodiscard]] const std::string& at(const std::string& role) const { return by_role_.at(role).text(); }
  /// Whether it maps a row's content, rather than only `system` or `ignore`.
  [[nodiscard]] bool names_content() const { return by_role_.size() > by_role_.count("system"); }
  /// The fields that any role uses.
  [[nodiscard]] const std::set<std::string>& fields() const { return fields_; }
  /// The first field that this role uses.
  [[nodiscard]] std::string first_field(const std::string& role) const;
  [[nodiscard]] const std::vector<std::string>& ignored() const { return ignored_; }

  /// Whether the row has every field that this role uses.
  [[nodiscard]] bool has_fields(const Json& row, const std::string& role) const;
  /// Returns the row's value for this role, or null if the value is empty. Throws InputError if a field is missing.
  [[nodiscard]] Json value(const Json& row, const std::string& role) const;

 private:
  std::map<std::string, ColumnText> by_role_;
  std::set<std::string> fields_;
  std::vector<std::string> ignored_;
};

/// Reads a string, or a list of strings (such as choices) joined with newlines. Throws InputError.
std::string read_as_lines(const Json& value, const std::string& where);

/// "It has: id, text (empty)"
std::string describe_fields(const Json& row);

}  // namespace trainyard
