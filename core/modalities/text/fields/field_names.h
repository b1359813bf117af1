#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace trainyard {

/// Normalizes a name (" Input IDs" becomes "input_ids"): lower case, trimmed, with _ for spaces and hyphens.
std::string normalize_name(std::string_view name);

/// The recognized field names, matched regardless of case, spaces and hyphens.
class FieldNames {
 public:
  /// If two names normalize alike, other spellings map to the later one.
  explicit FieldNames(const std::vector<std::string>& names);

  [[nodiscard]] bool knows(const std::string& name) const { return by_normalized_name_.contains(normalize_name(name)); }

  /// Renames the object's fields to the recognized spellings, unless the exact name is also present. Throws InputError
  /// if two fields map to one name.
  void normalize_keys(Json& object) const;

 private:
  std::set<std::string> exact_;
  std::map<std::string, std::string> by_normalized_name_;
};

}  // namespace trainyard
