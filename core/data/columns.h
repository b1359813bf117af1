#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/json.h"

namespace trainyard {

/// The data.columns setting: for each role a field, or a text with {fields} in it.
class Columns {
 public:
  /// Throws SettingError for an unknown role, or roles that exclude each other.
  explicit Columns(std::map<std::string, std::string> setting);

  [[nodiscard]] bool has(const std::string& role) const { return by_role_.contains(role); }
  [[nodiscard]] const std::string& at(const std::string& role) const { return by_role_.at(role); }
  /// Whether it says what a row's text is, and not only its system message or what to ignore.
  [[nodiscard]] bool names_content() const { return by_role_.size() > by_role_.count("system"); }
  /// Of all roles.
  [[nodiscard]] const std::set<std::string>& fields() const { return fields_; }
  [[nodiscard]] const std::vector<std::string>& ignored() const { return ignored_; }

  /// What the row has for this role; null if that is empty. Throws InputError where it lacks a field altogether.
  [[nodiscard]] Json value(const Json& row, const std::string& role) const;
  [[noreturn]] void refuse_lack(const Json& row, const std::string& role, const std::string& name) const;

 private:
  std::map<std::string, std::string> by_role_;
  std::set<std::string> fields_;
  std::vector<std::string> ignored_;
};

/// A text, or a list of texts with a line for each, as for choices. Throws InputError.
std::string read_lines_of(const Json& value, const std::string& where);

/// "It has: id, text (empty)"
std::string describe_fields(const Json& row);

}  // namespace trainyard
