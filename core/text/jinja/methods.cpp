#include "text/jinja/methods.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "text/jinja/printing.h"
#include "text/unicode.h"

namespace trainyard::jinja {
namespace {

using Method = Value (*)(const Value&, const Arguments&);
using Methods = std::map<std::string_view, Method>;

constexpr std::int64_t kNoLimit = -1;

const std::string& bare(const Value& self, const Arguments& arguments) {
  arguments.expect_none();
  return self.as_string();
}

Value only_argument(const Arguments& arguments) { return arguments.bind({{.name = "value"}})[0]; }

template <bool kLeft, bool kRight>
Value strip(const Value& self, const Arguments& arguments) {
  const Value chars = arguments.bind({{.name = "chars", .fallback = nullptr}})[0];
  const auto unwanted = [&](char32_t code) {
    return chars.is_none() ? text::is_python_space(code)
                           : chars.as_string().find(text::to_utf8(code)) != std::string::npos;
  };
  const std::string_view rest = kLeft ? text::trim_left(self.as_string(), unwanted) : self.as_string();
  return kRight ? text::trim_right(rest, unwanted) : rest;
}

template <bool kAtStart>
Value has_affix(const Value& self, const Arguments& arguments) {
  const Value given = only_argument(arguments);
  return std::ranges::any_of(given.is(SequenceKind::kTuple) ? given.items() : Values{given}, [&](const Value& affix) {
    return kAtStart ? self.as_string().starts_with(affix.as_string()) : self.as_string().ends_with(affix.as_string());
  });
}

template <bool kAtStart>
Value remove_affix(const Value& self, const Arguments& arguments) {
  if (!has_affix<kAtStart>(self, arguments).truthy()) return self;
  const std::size_t size = only_argument(arguments).as_string().size();
  return self.as_string().substr(kAtStart ? size : 0, self.as_string().size() - size);
}

Values split_on_space(std::string_view rest, std::int64_t limit) {
  Values parts;
  while (!(rest = text::trim_left(rest, text::is_python_space)).empty()) {
    const bool last = std::ssize(parts) == limit;
    const auto after = text::trim_left(rest, [last](char32_t code) { return last || !text::is_python_space(code); });
    parts.emplace_back(rest.substr(0, rest.size() - after.size()));
    rest = after;
  }
  return parts;
}

Values split_on(std::string_view rest, std::string_view separator, std::int64_t limit) {
  if (separator.empty()) throw Error("The separator cannot be empty.");
  Values parts;
  for (auto at = find_text(rest, separator); at != std::string::npos && std::ssize(parts) != limit;
       at = find_text(rest, separator)) {
    parts.emplace_back(rest.substr(0, at));
    rest.remove_prefix(at + separator.size());
  }
  parts.emplace_back(rest);
  return parts;
}

Value split(const Value& self, const Arguments& arguments) {
  const Values given =
      arguments.bind({{.name = "sep", .fallback = nullptr}, {.name = "maxsplit", .fallback = kNoLimit}});
  if (given[0].is_none()) return Value::sequence(split_on_space(self.as_string(), given[1].as_integer()));
  return Value::sequence(split_on(self.as_string(), given[0].as_string(), given[1].as_integer()));
}

Value backwards(const Value& string) {
  if (string.is_none()) return string;
  Values characters = string.items();
  std::ranges::reverse(characters);
  return join(characters, "");
}

Value rsplit(const Value& self, const Arguments& arguments) {
  const Values given =
      arguments.bind({{.name = "sep", .fallback = nullptr}, {.name = "maxsplit", .fallback = kNoLimit}});
  Values parts = split(backwards(self), {.positional = {backwards(given[0]), given[1]}}).items();
  std::ranges::reverse(parts);
  std::ranges::transform(parts, parts.begin(), backwards);
  return Value::sequence(std::move(parts));
}

Value splitlines(const Value& self, const Arguments& arguments) {
  const auto in_line = [](char32_t code) {
    return std::u32string_view(U"\n\r\v\f\x1c\x1d\x1e\x85\u2028\u2029").find(code) == std::string::npos;
  };
  Values lines;
  for (std::string_view rest = bare(self, arguments); !rest.empty();) {
    const std::string_view after = text::trim_left(rest, in_line);
    lines.emplace_back(rest.substr(0, rest.size() - after.size()));
    rest = after.substr(after.starts_with("\r\n") ? 2 : text::first_character(after).size);
  }
  return Value::sequence(std::move(lines));
}

Value replace(const Value& self, const Arguments& arguments) {
  const Values given = arguments.bind({{.name = "old"}, {.name = "new"}, {.name = "count", .fallback = kNoLimit}});
  return join(split_on(self.as_string(), given[0].as_string(), given[2].as_integer()), given[1].as_string());
}

template <bool kFirst>
Value find(const Value& self, const Arguments& arguments) {
  const std::string_view whole = self.as_string();
  const Value part = only_argument(arguments);
  if (!kFirst) spend(whole.size() * part.weight() / 1024);
  const std::size_t at = kFirst ? find_text(whole, part.as_string()) : whole.rfind(part.as_string());
  return at == std::string::npos ? std::int64_t{-1} : std::ssize(text::characters(whole.substr(0, at)));
}

bool is_cased(std::string_view character) { return text::lower_case(character) != text::upper_case(character); }

/// Lower case, but upper case for each character that `raises(index, after_a_cased_one)`.
template <typename Raises>
Value recase(std::string_view whole, const Raises& raises) {
  spend(4 * whole.size());
  const auto characters = text::characters(whole);
  std::string result;
  for (std::size_t i = 0; i < characters.size(); ++i) {
    const bool after_cased = i > 0 && is_cased(characters[i - 1]);
    if (raises(i, after_cased)) {
      result += text::upper_case(characters[i]);
    } else {
      const bool ends_word = after_cased && (i + 1 == characters.size() || !is_cased(characters[i + 1]));
      result += ends_word && characters[i] == "Σ" ? "ς" : text::lower_case(characters[i]);
    }
  }
  return result;
}

Value lower(const Value& self, const Arguments& arguments) {
  return recase(bare(self, arguments), [](std::size_t, bool) { return false; });
}

Value capitalize(const Value& self, const Arguments& arguments) {
  return recase(bare(self, arguments), [](std::size_t index, bool) { return index == 0; });
}

Value title(const Value& self, const Arguments& arguments) {
  return recase(bare(self, arguments), [](std::size_t, bool after_cased) { return !after_cased; });
}

Value upper(const Value& self, const Arguments& arguments) { return text::upper_case(bare(self, arguments)); }

Value count_text(const Value& self, const Arguments& arguments) {
  return std::ssize(split_on(self.as_string(), only_argument(arguments).as_string(), kNoLimit)) - 1;
}

Value join_strings(const Value& self, const Arguments& arguments) {
  const Values items = only_argument(arguments).items();
  for (const Value& item : items) {
    if (!item.is_string()) item.expected("a string");
  }
  return join(items, self.as_string());
}

Value format_field(const std::string& field, const Arguments& arguments, std::size_t& next) {
  if (field.empty() && next < arguments.positional.size()) return arguments.positional[next++];
  for (std::size_t i = 0; i < arguments.positional.size(); ++i) {
    if (field == std::to_string(i)) return arguments.positional[i];
  }
  for (const auto& [name, value] : arguments.named) {
    if (field == name) return value;
  }
  throw Error(fmt::format("The format field '{{{}}}' has no argument or is not supported.", field));
}

Value format(const Value& self, const Arguments& arguments) {
  const std::string& pattern = self.as_string();
  std::string result;
  std::size_t next = 0;
  for (std::size_t i = 0; i < pattern.size(); ++i) {
    const bool brace = pattern[i] == '{' || pattern[i] == '}';
    if (!brace || pattern[i + 1] == pattern[i]) {
      result += pattern[brace ? ++i : i];
      continue;
    }
    const std::size_t close = pattern.find('}', i);
    if (close == i || close == std::string::npos) throw Error("The format string has an unmatched brace.");
    result += to_text(format_field(pattern.substr(i + 1, close - i - 1), arguments, next));
    check_size(result.size());
    i = close;
  }
  return result;
}

Value get(const Value& self, const Arguments& arguments) {
  const Values given = arguments.bind({{.name = "key"}, {.name = "default", .fallback = nullptr}});
  const Value* entry = self.as_mapping().find(given[0]);
  return entry == nullptr ? given[1] : *entry;
}

template <bool kKeys, bool kValues>
Value view(const Value& self, const Arguments& arguments) {
  arguments.expect_none();
  Values items;
  for (const auto& [key, value] : self.as_mapping().entries) {
    const Value& single = kKeys ? key : value;
    items.push_back(kKeys && kValues ? Value::sequence({key, value}, SequenceKind::kTuple) : single);
  }
  return Value::sequence(std::move(items), SequenceKind::kView);
}

Value count_items(const Value& self, const Arguments& arguments) {
  return std::ranges::count(self.as_sequence().items, only_argument(arguments));
}

Value index_of(const Value& self, const Arguments& arguments) {
  const Values& items = self.as_sequence().items;
  const auto found = std::ranges::find(items, only_argument(arguments));
  if (found == items.end()) throw Error("The item is not in the list.");
  return found - items.begin();
}

const Methods& methods_of(const Value& owner) {
  static const Methods of_strings{
      {"capitalize", capitalize},
      {"count", count_text},
      {"endswith", has_affix<false>},
      {"find", find<true>},
      {"format", format},
      {"join", join_strings},
      {"lower", lower},
      {"lstrip", strip<true, false>},
      {"removeprefix", remove_affix<true>},
      {"removesuffix", remove_affix<false>},
      {"replace", replace},
      {"rfind", find<false>},
      {"rsplit", rsplit},
      {"rstrip", strip<false, true>},
      {"split", split},
      {"splitlines", splitlines},
      {"startswith", has_affix<true>},
      {"strip", strip<true, true>},
      {"title", title},
      {"upper", upper},
  };
  static const Methods of_dictionaries{
      {"get", get}, {"items", view<true, true>}, {"keys", view<true, false>}, {"values", view<false, true>}};
  static const Methods of_lists{{"count", count_items}, {"index", index_of}};
  static const Methods none;
  if (owner.is_string()) return of_strings;
  if (owner.is_sequence()) return of_lists;
  return owner.is(MappingKind::kDict) ? of_dictionaries : none;
}

}  // namespace

std::optional<Value> find_method(const Value& owner, std::string_view name) {
  const Methods& methods = methods_of(owner);
  const auto found = methods.find(name);
  if (found == methods.end()) return std::nullopt;
  return Value::function([owner, method = found->second](const Arguments& given) { return method(owner, given); });
}

Value call_method(const Value& owner, const std::string& name, const Arguments& arguments) {
  const auto method = find_method(owner, name);
  if (!method) owner.expected(fmt::format("something with '{}'", name));
  return method->as_function()(arguments);
}

std::string join(const Values& items, std::string_view separator) {
  std::string joined;
  for (std::size_t i = 0; i < items.size(); ++i) {
    joined.append(i == 0 ? "" : separator).append(to_text(items[i]));
    check_size(joined.size());
  }
  return joined;
}

}  // namespace trainyard::jinja
