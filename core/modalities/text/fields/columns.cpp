#include "modalities/text/fields/columns.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <sstream>

#include "base/error.h"
#include "base/format.h"
#include "modalities/text/fields/fields.h"

namespace trainyard {
namespace {

/// Splits a template into alternating literals and field names, starting and ending with a literal. Braces around
/// anything but a name, as in JSON, are literal. A value without any {name} is itself a field name.
std::vector<std::string> pieces_of(const std::string& column) {
  std::vector<std::string> pieces;
  std::size_t done = 0;
  for (std::size_t open = column.find('{'); open != std::string::npos; open = column.find('{', open + 1)) {
    const std::size_t close = column.find_first_of("{}\":\n", open + 1);
    if (close == std::string::npos || column[close] != '}' || close == open + 1) continue;
    pieces.insert(pieces.end(), {column.substr(done, open - done), column.substr(open + 1, close - open - 1)});
    done = close + 1;
  }
  if (pieces.empty()) return {"", column, ""};
  pieces.push_back(column.substr(done));
  return pieces;
}

void check_roles(const std::map<std::string, std::string>& columns) {
  const std::vector<std::string> roles = {"prompt", "input", "response", "system", "text", "messages", "ignore"};
  for (const auto& [role, name] : columns) {
    if (std::ranges::find(roles, role) != roles.end()) continue;
    const auto nearest = closest_match(role, roles);
    throw SettingError("data.columns",
                       fmt::format("{} is not a role.{} The roles are {}, each followed by your field.", role,
                                   nearest ? " Did you mean " + *nearest + "?" : "", fmt::join(roles, ", ")));
  }
  const bool names_pair = columns.contains("prompt") || columns.contains("input") || columns.contains("response");
  if ((columns.contains("text") && columns.size() > 1 + columns.count("ignore")) ||
      (columns.contains("messages") && names_pair)) {
    throw SettingError("data.columns", "Name text alone, or messages, or prompt and response; not a mix of them.");
  }
}

}  // namespace

Columns::Columns(std::map<std::string, std::string> setting) : by_role_(std::move(setting)) {
  check_roles(by_role_);
  std::istringstream ignored(by_role_["ignore"]);
  for (std::string name; std::getline(ignored >> std::ws, name, ',');) ignored_.push_back(name);
  by_role_.erase("ignore");
  for (const auto& [role, column] : by_role_) {
    const std::vector<std::string> pieces = pieces_of(column);
    for (std::size_t at = 1; at < pieces.size(); at += 2) fields_.insert(pieces[at]);
  }
}

std::string Columns::first_field(const std::string& role) const { return pieces_of(at(role))[1]; }

Json Columns::value(const Json& row, const std::string& role) const {
  const std::vector<std::string> pieces = pieces_of(at(role));
  std::string text = pieces.front();
  bool is_empty = true;
  for (std::size_t at = 1; at < pieces.size(); at += 2) {
    const std::string& name = pieces[at];
    if (!row.contains(name)) {
      throw InputError(fmt::format("The row lacks the field {}, which data.columns names {} the {}. {}.", name,
                                   name == by_role_.at(role) ? "as" : "in", role, describe_fields(row)));
    }
    if (name == by_role_.at(role)) return row[name];
    is_empty = is_empty && row[name].is_null();
    text += (row[name].is_null() ? "" : read_as_lines(row[name], name)) + pieces[at + 1];
  }
  return is_empty ? Json() : Json(text);
}

std::string read_as_lines(const Json& value, const std::string& where) {
  // ARC and CommonsenseQA keep their choices as two lists.
  if (const Json &labels = field(value, "label"), &texts = field(value, "text");
      texts.is_array() && labels.is_array() && labels.size() == texts.size()) {
    Json choices = Json::array();
    for (std::size_t i = 0; i < texts.size(); ++i)
      choices.push_back(read_text(labels[i], where) + ". " + read_text(texts[i], where));
    return read_as_lines(choices, where);
  }
  const auto* text = value.get_ptr<const std::string*>();
  const bool is_json_list = text != nullptr && text->starts_with("[\"") && Json::accept(*text);
  const Json list = is_json_list ? parse_if_json(value, where) : value;
  if (!list.is_array() || !std::ranges::all_of(list, &Json::is_primitive)) return read_text(value, where);
  std::vector<std::string> lines;
  for (const Json& item : list) lines.push_back(read_text(item, where));
  return fmt::format("{}", fmt::join(lines, "\n"));
}

std::string describe_fields(const Json& row) {
  constexpr std::size_t kMaxNamed = 12;
  std::vector<std::string> names;
  for (const auto& [name, value] : row.items()) {
    if (names.size() < kMaxNamed) names.push_back(value.is_null() ? name + " (empty)" : name);
  }
  if (names.empty()) return "It has no fields";
  return fmt::format("It has: {}{}", fmt::join(names, ", "), row.size() > kMaxNamed ? ", ..." : "");
}

}  // namespace trainyard
