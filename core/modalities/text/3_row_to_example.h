#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/json.h"
#include "data/io/file_rows.h"
#include "modalities/text/1_find_files.h"
#include "modalities/text/fields/columns.h"
#include "modalities/text/fields/field_names.h"
#include "modalities/text/parsed_row.h"
#include "recipe/choices.h"

// Stage 3 of the text pipeline (see text_modality.h): recognizes a row as a chat, a prompt with replies, a document or
// ready-made tokens.

namespace trainyard {

/// Recognizes a row's format from its field names, or from data.columns.
class ExampleParser {
 public:
  /// Without a chat template, a transcript in one string stays plain text. Throws SettingError.
  explicit ExampleParser(const Recipe& recipe, bool has_template = true);

  /// Throws SettingError if data.columns names a role that the task does not train on.
  void check_roles() const;

  /// Whether this is a recognized field name.
  [[nodiscard]] bool is_field(const std::string& name) const { return names_.knows(name); }
  /// How to split the recipe's files into rows. The result refers to this object.
  [[nodiscard]] RowReadOptions read_options() const;

  /// Appends to `unused` the prose fields that the example does not use, so that the user can be warned. Throws
  /// InputError, which names the field but not the row.
  [[nodiscard]] ParsedRow read(Json row, WantedRows wanted = WantedRows::kAll,
                               std::vector<std::string>* unused = nullptr) const;

  /// Returns what read() would put before the row's last reply, which the row need not have. No row is excluded.
  [[nodiscard]] ParsedRow read_prompt(Json row, std::vector<std::string>* unused = nullptr) const;
  /// Returns what the row's fields suggest, whatever the task. Nothing if they are not recognized.
  [[nodiscard]] std::optional<RowKind> kind_of(Json row) const;
  /// Like read(), for a line of a plain text file, to which data.columns does not apply.
  [[nodiscard]] ParsedRow read_line(std::string text) const;
  /// Returns the row that has `text` as its prompt.
  [[nodiscard]] Json prompt_row(std::string text) const;

 private:
  void normalize(Json& row) const;
  void find_unused(const Json& row, const ParsedRow& example, const std::set<std::string>& used,
                   std::vector<std::string>& unused) const;

  ColumnMap columns_;
  FieldNames names_;
  Task task_;
  bool has_template_;
  std::string encoding_;
  std::optional<char> delimiter_;
};

}  // namespace trainyard
