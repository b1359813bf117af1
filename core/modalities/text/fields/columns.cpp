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

void check_roles(const std::map<std::string, std::string>& columns) {
  const std::vector<std::string> roles = {"prompt", "input",  "response", "chosen",   "rejected",
                                          "label",  "system", "text",     "messages", "ignore"};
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
  const bool names_side = columns.contains("chosen") || columns.contains("rejected");
  if ((names_side && columns.contains("label")) || (columns.contains("chosen") && columns.contains("response"))) {
    throw SettingError("data.columns", "Name chosen and rejected, or response and label; not a mix of them.");
  }
}

/// `how` is "as" if the field is the whole value, or "in".
[[noreturn]] void throw_missing_field(const Json& row, const std::string& role, const std::string& name,
                                      std::string_view how) {
  std::vector<std::string> names;
  for (const auto& [one, value] : row.items()) names.push_back(one);
  std::string advice;
  if (const auto nearest = closest_match(name, names)) {
    advice = fmt::format(" Did you mean {}?", *nearest);
  } else if (how == "as" && role == "system") {
    advice = " To give every row the same system message, use data.system.";
  }
  throw InputError(fmt::format("The row lacks the field {}, which data.columns names {} the {}. {}.{}", name, how, role,
                               describe_fields(row), advice));
}

}  // namespace

ColumnMap::ColumnMap(std::map<std::string, std::string> setting) {
  check_roles(setting);
  std::istringstream ignored(setting["ignore"]);
  for (std::string name; std::getline(ignored >> std::ws, name, ',');) ignored_.push_back(name);
  setting.erase("ignore");
  for (const auto& [role, text] : setting) {
    const ColumnText& column = by_role_.emplace(role, text).first->second;
    fields_.insert(text);
    fields_.insert(column.fields().begin(), column.fields().end());
  }
}

std::string ColumnMap::first_field(const std::string& role) const {
  const ColumnText& column = by_role_.at(role);
  return column.fields().empty() ? column.text() : column.fields().front();
}

bool ColumnMap::has_fields(const Json& row, const std::string& role) const {
  const ColumnText& column = by_role_.at(role);
  const auto is_present = [&](const std::string& name) { return row.contains(name); };
  return is_present(column.text()) || (!column.fields().empty() && std::ranges::all_of(column.fields(), is_present));
}

Json ColumnMap::value(const Json& row, const std::string& role) const {
  const ColumnText& column = by_role_.at(role);
  if (const auto whole = row.find(column.text()); whole != row.end()) return *whole;
  if (column.fields().empty()) throw_missing_field(row, role, column.text(), "as");
  bool is_empty = true;
  const std::string text = column.fill([&](const std::string& name) -> const Json& {
    if (!row.contains(name)) throw_missing_field(row, role, name, "in");
    is_empty = is_empty && row[name].is_null();
    return row[name];
  });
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
