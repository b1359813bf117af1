#pragma once

#include <set>
#include <string>
#include <variant>
#include <vector>

#include "base/json.h"
#include "data/columns.h"
#include "data/data_files.h"
#include "data/field_names.h"
#include "recipe/choices.h"
#include "text/token.h"

namespace trainyard {

struct Document {
  std::string text;
};

/// As TextFormat takes it.
struct Chat {
  Json messages;
  Json tools;
  Json variables;
};

/// A row that is marked as not for training, or that belongs to another split.
struct SetAside {};

using Example = std::variant<Document, Chat, LabelledTokens, SetAside>;

/// Recognises what a row holds by its fields, or by data.columns.
class RowShapes {
 public:
  /// Throws SettingError.
  explicit RowShapes(const Recipe& recipe);

  /// Whether a field of this name has a meaning.
  [[nodiscard]] bool is_field(const std::string& name) const { return names_.knows(name); }

  /// `unused` gets the other fields with words in them that a chat leaves out, where nobody has said which to use.
  /// Throws InputError, which names the field but not the row.
  [[nodiscard]] Example read(Json row, WantedRows wanted = WantedRows::kAll,
                             std::vector<std::string>* unused = nullptr) const;

 private:
  Columns columns_;
  FieldNames names_;
  Task task_;
};

}  // namespace trainyard
