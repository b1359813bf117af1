#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace trainyard {

/// " Input IDs" as "input_ids": in lower case, trimmed, and with _ for spaces and hyphens.
std::string plain_name(std::string_view name);

/// The names that rows are read by, and the other ways in which people write them.
class FieldNames {
 public:
  /// Of two that differ only in spelling, the later takes the other spellings.
  explicit FieldNames(const std::vector<std::string>& names);

  [[nodiscard]] bool knows(const std::string& name) const { return by_plain_name_.contains(plain_name(name)); }

  /// Renames the object's fields to these names, unless it has the exact name too. Throws InputError where two
  /// fields claim one name.
  void respell(Json& object) const;

 private:
  std::set<std::string> exact_;
  std::map<std::string, std::string> by_plain_name_;
};

}  // namespace trainyard
