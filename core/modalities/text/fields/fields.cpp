#include "modalities/text/fields/fields.h"

#include <fmt/format.h>

#include <limits>
#include <map>

#include "base/error.h"
#include "data/io/row_json.h"
#include "modalities/text/fields/field_names.h"

namespace trainyard {
namespace {

/// `count` is the length of input_ids, which the other lists must match.
Json read_list(const Json& row, const std::string& name, std::optional<std::size_t> count) {
  Json list = parse_if_json(row[name], name);
  if (!list.is_array()) throw_bad_field(name, list, "a list of integers");
  if (count && list.size() != *count) {
    throw InputError(fmt::format("The field {} has {} entries and input_ids has {}. They must be equally long.", name,
                                 list.size(), *count));
  }
  return list;
}

std::vector<Token> read_ids(const Json& row, const std::string& name, std::optional<std::size_t> count) {
  const bool is_labels = name == "labels";
  std::vector<Token> ids;
  for (const Json& value : read_list(row, name, count)) {
    const bool is_id = value.is_number_unsigned() && value.get<std::uint64_t>() <= std::numeric_limits<Token>::max();
    if (!is_id && (!is_labels || !value.is_number_integer() || value.is_number_unsigned() || value != kNoLoss)) {
      throw_bad_field(fmt::format("{}[{}]", name, ids.size()), value, is_labels ? "a token id or -100" : "a token id");
    }
    ids.push_back(value.get<Token>());
  }
  return ids;
}

/// Returns all true if the row has no such mask.
std::vector<bool> read_mask(const Json& row, const std::string& name, std::size_t count) {
  std::vector<bool> mask(count, true);
  if (!has_field(row, name)) return mask;
  for (std::size_t at = 0; const Json& value : read_list(row, name, count)) {
    const std::optional<bool> flag = read_flag(value);
    if (!flag) throw_bad_field(fmt::format("{}[{}]", name, at), value, "0 or 1");
    mask[at++] = *flag;
  }
  return mask;
}

}  // namespace

const Json& field(const Json& object, const std::string& name) {
  static const Json kNull;
  const auto found = object.find(name);
  return found == object.end() ? kNull : *found;
}

bool has_field(const Json& object, const std::string& name) { return !field(object, name).is_null(); }

void throw_bad_field(const std::string& where, const Json& value, std::string_view wanted) {
  constexpr std::size_t kMaxQuoteBytes = 40;
  std::string found = value.is_null() ? "missing" : fmt::format("a JSON {}", value.type_name());
  if (!value.is_null() && json_line(value).size() <= kMaxQuoteBytes) found = json_line(value);
  throw InputError(fmt::format("The field {} is {}. It must be {}.", where, found, wanted));
}

bool is_json_string(const Json& value) {
  const auto* text = value.get_ptr<const std::string*>();
  const std::size_t first = text == nullptr ? std::string::npos : text->find_first_not_of(" \t\n");
  return first != std::string::npos && ((*text)[first] == '[' || (*text)[first] == '{');
}

Json parse_if_json(const Json& value, const std::string& where) {
  if (!is_json_string(value)) return value;
  const auto& text = value.get_ref<const std::string&>();
  try {
    return parse_row_json(text, Decimals::kAsNumbers);
  } catch (const JsonRowError& error) {
    const bool is_python = text.find("{'") != std::string::npos || text.find("['") != std::string::npos;
    throw InputError(
        fmt::format("The field {} {}{}", where, error.what(),
                    is_python ? " It looks like a list as Python prints it; write it with json.dumps." : ""));
  }
}

std::string read_text(const Json& value, const std::string& where) {
  if (value.is_string()) return value.get<std::string>();
  if (value.is_number() || value.is_boolean()) return value.dump();
  if (!value.is_array() || value.empty()) throw_bad_field(where, value, "text");
  std::string text;
  for (const Json& part : value) {
    const Json& type = field(part, "type");
    const Json& words = field(part, has_field(part, "text") ? "text" : "value");
    if ((type != "text" && type != "input_text" && type != "output_text") || !words.is_string()) {
      throw_bad_field(where, value, "text and nothing else");
    }
    text += words.get<std::string>();
  }
  return text;
}

std::optional<bool> read_flag(const Json& value) {
  static const std::map<std::string, bool> kWords = {{"true", true},   {"1", true},  {"1.0", true},  {"yes", true},
                                                     {"false", false}, {"0", false}, {"0.0", false}, {"no", false}};
  if (value.is_boolean()) return value.get<bool>();
  if (value.is_number()) return value == 0 || value == 1 ? std::optional(value == 1) : std::nullopt;
  const auto word = value.is_string() ? kWords.find(normalize_name(value.get_ref<const std::string&>())) : kWords.end();
  return word == kWords.end() ? std::nullopt : std::optional(word->second);
}

LabelledTokens read_pretokenized(const Json& row) {
  const std::vector<Token> ids = read_ids(row, "input_ids", {});
  std::vector<Token> labels = has_field(row, "labels") ? read_ids(row, "labels", ids.size()) : ids;
  for (const char* name : {"completion_mask", "assistant_masks", "assistant_mask", "loss_mask"}) {
    const std::vector<bool> is_trained = read_mask(row, name, ids.size());
    for (std::size_t i = 0; i < ids.size(); ++i) labels[i] = is_trained[i] ? labels[i] : kNoLoss;
  }
  const std::vector<bool> is_attended = read_mask(row, "attention_mask", ids.size());
  LabelledTokens tokens;
  for (std::size_t i = 0; i < ids.size(); ++i) {
    if (!is_attended[i]) continue;
    tokens.input_ids.push_back(ids[i]);
    tokens.labels.push_back(labels[i]);
  }
  return tokens;
}

}  // namespace trainyard
