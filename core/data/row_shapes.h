#pragma once

#include <map>
#include <string>
#include <variant>

#include "base/json.h"
#include "data/field_names.h"
#include "recipe/choices.h"
#include "text/text_format.h"

namespace trainyard {

struct Document {
  std::string text;
};

struct Chat {
  Json messages;  ///< An array of {role, content}, as TextFormat takes it.
  Json tools;
};

using Example = std::variant<Document, Chat, LabelledTokens>;

/// Recognises what a row holds by its fields, or by data.columns.
class RowShapes {
 public:
  /// Throws SettingError where data.columns has an unknown role, or roles that exclude each other.
  explicit RowShapes(const Recipe& recipe);

  /// Whether rows may be read from a field of this name.
  [[nodiscard]] bool is_field(const std::string& name) const { return names_.knows(name); }

  /// Throws InputError, which names the field but not the row.
  [[nodiscard]] Example read(Json row) const;

  /// The fields with words in them that the row's chat leaves out, where nobody has said which to use. Throws as
  /// read().
  [[nodiscard]] std::vector<std::string> unused_prose(const Json& row) const;

 private:
  [[nodiscard]] Example read_by_shape(const Json& row) const;
  [[nodiscard]] Example read_by_columns(const Json& row) const;
  [[nodiscard]] std::string column_or(const Json& row, const std::string& role,
                                      std::initializer_list<const char*> usual) const;
  [[nodiscard]] Chat with_system(const Json& row, Json messages) const;

  std::map<std::string, std::string> columns_;
  FieldNames names_;
  Task task_;
};

}  // namespace trainyard
