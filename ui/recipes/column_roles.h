#pragma once

#include <QString>
#include <map>
#include <string>
#include <vector>

#include "recipe/choices.h"
#include "ui/recipes/data_table.h"

// Which of a table's columns are the prompt, the replies, the label and the system message.

namespace trainyard {

/// Each is a column's name, a text with {columns}, or empty. Without a prompt or a reply, the format is recognised
/// from the column names. A prompt alone is plain text. `system` may also be a constant.
struct PickedColumns {
  QString prompt;
  QString response;
  QString system;
  QString ignored;  ///< Names, separated by commas.
  QString chosen;
  QString rejected;
  QString label;  ///< Whether the response is a good one.

  [[nodiscard]] bool hasPair() const { return !chosen.isEmpty() || !rejected.isEmpty(); }
  [[nodiscard]] bool isAutomatic() const {
    return prompt.isEmpty() && response.isEmpty() && label.isEmpty() && !hasPair();
  }
};

enum class TableFormat : std::uint8_t { kUnknown, kChats, kPlainText, kTokens, kPairs, kRatedReplies, kPrompts };

/// Returns the format that training would recognise without data.columns.
TableFormat recognisedFormat(const DataTable& table);

/// Guesses from the columns' names and then from their values. An id, a date or a row number is never guessed.
PickedColumns guessRoles(const DataTable& table);

/// Returns `roles` with those that `task` needs guessed, and without those that it cannot use.
PickedColumns rolesForTask(Task task, PickedColumns roles, const DataTable& table);

/// Returns the columns that a role's text uses, in the table's order.
QStringList columnsIn(const QString& text, const DataTable& table);
/// Whether the column can stand between braces in a text.
bool canCombine(const QString& column);
/// Returns the text that joins these columns: "{category}: {reply}" after a short column, else with a blank line.
QString combineColumns(const QStringList& columns, const DataTable& table);

PickedColumns rolesOf(const Recipe& recipe);
/// Sets the recipe's data.columns and data.system. Between sft and pretrain, it also sets the task.
void applyRoles(Recipe& recipe, const PickedColumns& roles, const DataTable& table);

/// Returns the last reply, or the reference answer, of each of the table's rows that has one under `recipe`.
std::vector<std::string> repliesIn(const DataTable& table, const Recipe& recipe);

}  // namespace trainyard
