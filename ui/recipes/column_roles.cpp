#include "ui/recipes/column_roles.h"

#include <QRegularExpression>
#include <QSet>
#include <algorithm>

#include "base/error.h"
#include "modalities/text/3_row_to_example.h"
#include "modalities/text/fields/fields.h"
#include "recipe/recipe.h"

namespace trainyard {
namespace {

constexpr double kShortChars = 24;

struct ColumnStats {
  double meanChars = 0;
  double distinct = 0;  ///< These three are fractions of the filled cells.
  double withWords = 0;
  double withSpaces = 0;

  [[nodiscard]] bool isLabel() const { return meanChars > 0 && meanChars <= kShortChars && distinct <= 0.5; }
  /// Ids, hashes, dates and URLs differ in every row and have no words with spaces between them.
  [[nodiscard]] bool isUniqueCode() const { return distinct > 0.9 && (withWords < 0.5 || withSpaces < 0.1); }
};

ColumnStats statsOf(const DataTable& table, const QString& column) {
  // Chinese and Thai are written without spaces.
  static const QRegularExpression space(R"(\s|[^\x00-\x7F])");
  ColumnStats sums;
  QSet<QString> values;
  double filled = 0;
  for (const Json& row : table.rows) {
    const QString text = cellText(row, column).trimmed();
    if (text.isEmpty()) continue;
    ++filled;
    values.insert(text);
    sums.meanChars += static_cast<double>(text.size());
    sums.withWords += 3 * std::ranges::count_if(text, [](QChar c) { return c.isLetter(); }) >= text.size() ? 1 : 0;
    sums.withSpaces += text.contains(space) ? 1 : 0;
  }
  filled = std::max(filled, 1.0);
  return {sums.meanChars / filled, static_cast<double>(values.size()) / filled, sums.withWords / filled,
          sums.withSpaces / filled};
}

/// "Ticket ID" and "ticketId" both become {"ticket", "id"}.
QStringList wordsOf(QString name) {
  static const QRegularExpression hump("([a-z])([A-Z])");
  static const QRegularExpression gap(R"([^\p{L}]+)");
  return name.replace(hump, R"(\1 \2)").toLower().split(gap, Qt::SkipEmptyParts);
}

bool isIdName(const QString& column) {
  static const QStringList kIds = {"id", "uuid", "guid", "idx", "index", "key", "no", "nr", "number", "unnamed", "row"};
  const QStringList words = wordsOf(column);
  return words.isEmpty() || words.first() == "id" || kIds.contains(words.last());
}

/// Returns the first of `names` that is a column's name or its last word, as in agent_reply.
QString findNamed(const QStringList& columns, const QStringList& names) {
  for (const QString& name : names) {
    const auto found = std::ranges::find(columns, name, [](const QString& column) { return wordsOf(column).last(); });
    if (found != columns.end()) return *found;
  }
  return {};
}

QString guessPrompt(const QStringList& columns, const DataTable& table) {
  static const QStringList kNames = {"prompt",  "instruction", "question", "query",   "input",   "text",
                                     "message", "ticket",      "body",     "problem", "request", "sentence"};
  QStringList prose = columns;
  prose.removeIf([&](const QString& column) {
    const ColumnStats stats = statsOf(table, column);
    return stats.isUniqueCode() || (stats.isLabel() && stats.withSpaces < 0.5);
  });
  if (QString named = findNamed(prose, kNames); !named.isEmpty()) return named;
  if (prose.isEmpty()) return findNamed(columns, kNames);
  return std::ranges::max(prose, {}, [&](const QString& column) {
    const ColumnStats stats = statsOf(table, column);
    // Beyond a sentence, length says nothing about which side a column is on, and the first one wins.
    return std::min(stats.meanChars, kShortChars) * std::min(stats.distinct, 0.5);
  });
}

QString lastUsable(const QStringList& columns, const DataTable& table) {
  const auto found = std::ranges::find_if(
      columns.rbegin(), columns.rend(), [&](const QString& column) { return !statsOf(table, column).isUniqueCode(); });
  return found == columns.rend() ? QString() : *found;
}

/// Returns the column with the longest texts among those whose name has one of `words`: not chosen_score.
QString findReply(QStringList columns, const QStringList& words, const DataTable& table) {
  columns.removeIf([&](const QString& column) {
    return std::ranges::none_of(wordsOf(column), [&](const QString& word) { return words.contains(word); }) ||
           statsOf(table, column).withWords < 0.5;
  });
  const auto length = [&](const QString& column) { return statsOf(table, column).meanChars; };
  return columns.isEmpty() ? QString() : std::ranges::max(columns, {}, length);
}

/// Returns the columns that hold nothing but true and false, 1 and 0, or yes and no.
QStringList flagsAmong(QStringList columns, const DataTable& table) {
  columns.removeIf([&](const QString& column) {
    return !std::ranges::all_of(
        table.rows, [&](const Json& row) { return read_flag(field(row, column.toStdString())).has_value(); });
  });
  return columns;
}

/// Fills in the pair or the response, with its label, as far as the names show them. Removes those from `columns`.
void guessReplies(PickedColumns& roles, QStringList& columns, const DataTable& table) {
  static const QStringList kResponses = {"response",    "completion", "output", "answer",  "reply",
                                         "target",      "solution",   "chosen", "summary", "label",
                                         "translation", "category",   "intent", "class",   "sentiment"};
  static const QStringList kReplies = kResponses.first(5);
  const QStringList flags = flagsAmong(columns, table);
  const QString chosen = findReply(columns, {"chosen", "preferred", "accepted", "better", "good"}, table);
  const QString rejected = findReply(columns, {"rejected", "dispreferred", "worse", "bad"}, table);
  if (!chosen.isEmpty() && !rejected.isEmpty() && chosen != rejected && !flags.contains(chosen)) {
    roles.chosen = chosen;
    roles.rejected = rejected;
  } else {
    roles.response = findNamed(columns, kResponses);
  }
  // Beside a prompt alone, a label is the class to learn.
  if (columns.size() > 2 && !roles.response.isEmpty() && !flags.contains(roles.response) &&
      kReplies.contains(wordsOf(roles.response).last())) {
    roles.label = findNamed(flags, {"label", "rating", "good", "desirable", "liked", "helpful", "approved"});
  }
  for (const QString& taken : {roles.response, roles.chosen, roles.rejected, roles.label}) columns.removeAll(taken);
}

/// Returns nothing for a row that is excluded from training.
std::optional<TableFormat> formatOf(const Json& row, const ExampleParser& parser) {
  const std::optional<RowKind> kind = parser.kind_of(row);
  if (kind == RowKind::kPairs) return TableFormat::kPairs;
  if (kind == RowKind::kRatedReplies) return TableFormat::kRatedReplies;
  if (kind == RowKind::kPrompts) return TableFormat::kPrompts;
  try {
    const ParsedRow parsed = parser.read(row);
    if (std::holds_alternative<ExcludedRow>(parsed)) return std::nullopt;
    if (std::holds_alternative<Document>(parsed)) return TableFormat::kPlainText;
    return std::holds_alternative<LabelledTokens>(parsed) ? TableFormat::kTokens : TableFormat::kChats;
  } catch (const InputError&) {
    return TableFormat::kUnknown;
  }
}

/// A short text beside a label is there to be classified. A corpus's documents are long, and have metadata.
bool looksLabelled(const DataTable& table) {
  constexpr double kDocumentChars = 1000;
  const PickedColumns roles = guessRoles(table);
  return !roles.response.isEmpty() && statsOf(table, roles.prompt).meanChars < kDocumentChars;
}

}  // namespace

TableFormat recognisedFormat(const DataTable& table) {
  const ExampleParser parser{Recipe()};
  std::map<TableFormat, std::size_t> counts;
  for (const Json& row : table.rows) {
    if (const std::optional<TableFormat> format = formatOf(row, parser)) ++counts[*format];
  }
  if (counts.empty()) return TableFormat::kUnknown;
  const TableFormat format =
      std::ranges::max_element(counts, {}, [](const auto& count) { return count.second; })->first;
  // A column with an unusual name may hold the replies.
  if (format == TableFormat::kPrompts) {
    const PickedColumns roles = guessRoles(table);
    return roles.response.isEmpty() && !roles.hasPair() ? format : TableFormat::kUnknown;
  }
  return format == TableFormat::kPlainText && looksLabelled(table) ? TableFormat::kUnknown : format;
}

PickedColumns guessRoles(const DataTable& table) {
  PickedColumns roles;
  QStringList columns = table.columns;
  columns.removeIf([&](const QString& column) { return isIdName(column) || statsOf(table, column).meanChars == 0; });
  for (const QString& column : std::as_const(columns)) {
    if (wordsOf(column).mid(0, 2).join(' ') == "system prompt" || wordsOf(column) == QStringList("system")) {
      roles.system = column;
    }
  }
  columns.removeAll(roles.system);
  guessReplies(roles, columns, table);
  roles.prompt = guessPrompt(columns, table);
  columns.removeAll(roles.prompt);
  if (roles.response.isEmpty() && !roles.hasPair()) roles.response = lastUsable(columns, table);
  if (roles.prompt.isEmpty()) return roles;
  // Training refuses to leave out what a question refers to.
  if (const QString context = findNamed(columns, {"context", "passage", "choices", "options"});
      !context.isEmpty() && context != roles.response && canCombine(roles.prompt) && canCombine(context)) {
    roles.prompt = combineColumns(columnsIn("{" + roles.prompt + "}{" + context + "}", table), table);
  }
  return roles;
}

PickedColumns rolesForTask(Task task, PickedColumns roles, const DataTable& table) {
  const RowKind kind = row_kind(task);
  if (roles.isAutomatic() || (roles.hasPair() && is_preference(task))) return roles;
  const PickedColumns guess = guessRoles(table);
  const auto firstOf = [](QStringList names) {
    names.removeAll(QString());
    return names.value(0);
  };
  const QString reply = firstOf({roles.response, roles.chosen, guess.response, guess.chosen});
  PickedColumns fitted{.prompt = roles.prompt, .system = roles.system, .ignored = roles.ignored};
  QStringList others = table.columns;
  others.removeIf([&](const QString& column) {
    return isIdName(column) ||
           std::ranges::any_of(std::array{roles.prompt, roles.system, reply},
                               [&](const QString& text) { return columnsIn(text, table).contains(column); });
  });
  if (kind == RowKind::kPairs) {
    fitted.chosen = reply;
    fitted.rejected = others.contains(guess.rejected) ? guess.rejected : lastUsable(others, table);
  } else if (kind != RowKind::kDocuments) {
    fitted.response = reply;
  }
  if (kind == RowKind::kRatedReplies)
    fitted.label = firstOf({roles.label, guess.label, flagsAmong(others, table).value(0)});
  return fitted;
}

QStringList columnsIn(const QString& text, const DataTable& table) {
  QStringList columns = table.columns;
  columns.removeIf([&](const QString& column) { return text != column && !text.contains("{" + column + "}"); });
  return columns;
}

bool canCombine(const QString& column) {
  return !column.isEmpty() && std::ranges::none_of(column, [](QChar c) { return QStringView(u"{}\":\n").contains(c); });
}

QString combineColumns(const QStringList& columns, const DataTable& table) {
  if (columns.size() < 2) return columns.value(0);
  QString text;
  for (const QString& column : columns) {
    text += "{" + column + "}";
    if (column != columns.last()) text += statsOf(table, column).meanChars <= kShortChars ? ": " : "\n\n";
  }
  return text;
}

PickedColumns rolesOf(const Recipe& recipe) {
  std::map<std::string, std::string> columns = recipe.data.columns;
  columns.emplace("prompt", columns["text"]);
  columns.emplace("system", recipe.data.system);
  const auto text = [&](const char* role) { return QString::fromStdString(columns[role]); };
  return {text("prompt"), text("response"), text("system"), text("ignore"),
          text("chosen"), text("rejected"), text("label")};
}

void applyRoles(Recipe& recipe, const PickedColumns& roles, const DataTable& table) {
  const bool isText =
      is_supervised(recipe.task) &&
      (roles.isAutomatic() ? recognisedFormat(table) == TableFormat::kPlainText : roles.response.isEmpty());
  const bool isConstant = columnsIn(roles.system, table).isEmpty();
  if (is_supervised(recipe.task)) recipe.task = isText ? Task::kPretrain : Task::kSft;
  recipe.data.system = isConstant ? roles.system.toStdString() : "";
  recipe.data.columns = {{isText ? "text" : "prompt", roles.prompt.toStdString()},
                         {"response", roles.response.toStdString()},
                         {"chosen", roles.chosen.toStdString()},
                         {"rejected", roles.rejected.toStdString()},
                         {"label", roles.label.toStdString()},
                         {"system", isConstant || isText ? "" : roles.system.toStdString()},
                         {"ignore", roles.ignored.toStdString()}};
  std::erase_if(recipe.data.columns, [](const auto& role) { return role.second.empty(); });
}

std::vector<std::string> repliesIn(const DataTable& table, const Recipe& recipe) {
  std::vector<std::string> replies;
  for (const Json& row : table.rows) {
    try {
      ParsedRow example = ExampleParser(recipe).read(row);
      if (const auto* asked = std::get_if<PromptWithReplies>(&example); asked != nullptr && !asked->replies.empty()) {
        example = asked->chat(0);
      }
      const auto* chat = std::get_if<Chat>(&example);
      if (chat == nullptr || chat->messages.empty()) continue;
      const Json& last = chat->messages.back();
      const Json content = last.value("content", Json());
      if (last.value("role", Json()) == "assistant" && content.is_string())
        replies.push_back(content.get<std::string>());
    } catch (const InputError&) {
      continue;  // The plan reports it.
    }
  }
  return replies;
}

}  // namespace trainyard
