#include "text/jinja/filters.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>

#include "text/jinja/methods.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/unicode.h"

namespace trainyard::jinja {
namespace {

using Filter = Value (*)(const Value&, const Arguments&);

const Arguments::Parameter& attribute_option() {
  static const Arguments::Parameter parameter{.name = "attribute", .fallback = nullptr};
  return parameter;
}

const Arguments::Parameter& case_option() {
  static const Arguments::Parameter parameter{.name = "case_sensitive", .fallback = false};
  return parameter;
}

Value generator(Values items) { return Value::sequence(std::move(items), SequenceKind::kGenerator); }

Values items_of(const Value& subject, const Arguments& arguments) {
  arguments.expect_none();
  return subject.items();
}

template <typename Number>
std::optional<Number> parse_number(std::string_view digits) {
  digits = text::trim_left(text::trim_right(digits));
  if (digits.starts_with('+')) digits.remove_prefix(1);
  Number number{};
  const auto [end, status] = std::from_chars(digits.begin(), digits.end(), number);
  return status == std::errc() && end == digits.end() ? std::optional(number) : std::nullopt;
}

/// Follows an `attribute` argument such as "function.name" or 0; with none, returns the value itself.
Value follow(Value value, const Value& path, const Value& otherwise = nullptr) {
  if (path.is_none()) return value;
  for (const Value& part : call_method(to_text(path), "split", {.positional = {"."}}).items()) {
    const auto index = parse_number<std::int64_t>(part.as_string());
    value = item(value, index ? Value(*index) : part);
    if (value.is_undefined() && !otherwise.is_none()) value = otherwise;
  }
  return value;
}

auto sort_key(const Value& case_sensitive, const Value& path) {
  return [=](const Value& value) {
    const Value key = follow(value, path);
    return key.is_string() && !case_sensitive.truthy() ? call_method(key, "lower") : key;
  };
}

Value sorted(Values items, const Value& reverse, const Value& case_sensitive, const Value& path) {
  const auto key = sort_key(case_sensitive, path);
  Entries keyed;
  for (const Value& value : items) keyed.emplace_back(key(value), value);
  items.clear();
  for (const auto& entry : sorted_by_key(keyed, reverse.truthy())) items.push_back(entry.second);
  return Value::sequence(std::move(items));
}

Value sort(const Value& subject, const Arguments& arguments) {
  const Values given = arguments.bind({{.name = "reverse", .fallback = false}, case_option(), attribute_option()});
  return sorted(subject.items(), given[0], given[1], given[2]);
}

Value dictsort(const Value& subject, const Arguments& arguments) {
  const Values given =
      arguments.bind({case_option(), {.name = "by", .fallback = "key"}, {.name = "reverse", .fallback = false}});
  return sorted(call_method(subject, "items").items(), given[2], given[0], given[1] == Value("key") ? "0" : "1");
}

template <bool kLargest>
Value extreme(const Value& subject, const Arguments& arguments) {
  const Values given = arguments.bind({case_option(), attribute_option()});
  return item(sorted(subject.items(), kLargest, given[0], given[1]), std::int64_t{0});
}

Value unique(const Value& subject, const Arguments& arguments) {
  const Values given = arguments.bind({case_option(), attribute_option()});
  const auto key = sort_key(given[0], given[1]);
  Values seen;
  Values kept;
  for (const Value& value : subject.items()) {
    if (std::ranges::find(seen, key(value)) != seen.end()) continue;
    seen.push_back(key(value));
    kept.push_back(value);
  }
  return generator(std::move(kept));
}

Value take_first(Arguments& arguments) {
  if (arguments.positional.empty()) throw Error("An argument is missing.");
  Value first = arguments.positional.front();
  arguments.positional.erase(arguments.positional.begin());
  return first;
}

template <bool kWanted, bool kByAttribute>
Value select(const Value& subject, const Arguments& arguments) {
  Arguments rest = arguments;
  const Value path = kByAttribute ? take_first(rest) : Value(nullptr);
  const Value test = rest.positional.empty() ? Value() : take_first(rest);
  Values kept = subject.truthy() ? subject.items() : Values();
  std::erase_if(kept, [&](const Value& value) {
    const Value judged = follow(value, path);
    return (test.is_undefined() ? judged.truthy() : apply_test(test.as_string(), judged, rest)) != kWanted;
  });
  return generator(std::move(kept));
}

Value map(const Value& subject, const Arguments& arguments) {
  Values items = subject.truthy() ? subject.items() : Values();
  if (arguments.positional.empty()) {
    const Values given = arguments.bind({{.name = "attribute"}, {.name = "default", .fallback = nullptr}});
    for (Value& value : items) value = follow(value, given[0], given[1]);
  } else {
    Arguments rest = arguments;
    const Value name = take_first(rest);
    for (Value& value : items) value = apply_filter(name.as_string(), value, rest);
  }
  return generator(std::move(items));
}

Value join_items(const Value& subject, const Arguments& arguments) {
  const Values given = arguments.bind({{.name = "d", .fallback = ""}, attribute_option()});
  Values items = subject.items();
  for (Value& value : items) value = follow(value, given[1]);
  return join(items, to_text(given[0]));
}

Value sum(const Value& subject, const Arguments& arguments) {
  const Values given = arguments.bind({attribute_option(), {.name = "start", .fallback = std::int64_t{0}}});
  Value total = given[1];
  for (const Value& value : subject.items()) total = calculate("+", total, follow(value, given[0]));
  return total;
}

Value length(const Value& subject, const Arguments& arguments) {
  arguments.expect_none();
  if (subject.is(SequenceKind::kGenerator)) subject.expected("something with a length");
  if (subject.is_sequence()) return std::ssize(subject.as_sequence().items);
  if (!subject.is_string()) return std::ssize(subject.items());
  return std::ranges::count_if(subject.as_string(), [](unsigned char byte) { return (byte & 0xC0U) != 0x80; });
}

Value list(const Value& subject, const Arguments& arguments) { return Value::sequence(items_of(subject, arguments)); }

template <std::int64_t kIndex>
Value item_at(const Value& subject, const Arguments& arguments) {
  return item(list(subject, arguments), kIndex);
}

Value reverse(const Value& subject, const Arguments& arguments) {
  Values items = items_of(subject, arguments);
  std::ranges::reverse(items);
  if (subject.is_string()) return join(items, "");
  return subject.is(SequenceKind::kGenerator) ? Value::sequence(std::move(items)) : generator(std::move(items));
}

Value pairs(const Value& subject, const Arguments& arguments) {
  return generator(subject.is_undefined() ? Values() : call_method(subject, "items", arguments).items());
}

Value fallback(const Value& subject, const Arguments& arguments) {
  const Values given =
      arguments.bind({{.name = "default_value", .fallback = ""}, {.name = "boolean", .fallback = false}});
  return subject.is_undefined() || (given[1].truthy() && !subject.truthy()) ? given[0] : subject;
}

Value string(const Value& subject, const Arguments& arguments) {
  arguments.expect_none();
  return subject.is_string() ? subject : to_text(subject);
}

Value to_float(const Value& subject, const Arguments& arguments) {
  Value otherwise = arguments.bind({{.name = "default", .fallback = 0.0}})[0];
  if (subject.is_number() || subject.is_undefined()) return subject.as_number();
  const auto parsed = subject.is_string() ? parse_number<double>(subject.as_string()) : std::nullopt;
  return parsed ? Value(*parsed) : otherwise;
}

Value to_integer(const Value& subject, const Arguments& arguments) {
  Value otherwise = arguments.bind({{.name = "default", .fallback = std::int64_t{0}}})[0];
  if (subject.is_integer()) return subject.as_integer();
  if (const auto whole = subject.is_string() ? parse_number<std::int64_t>(subject.as_string()) : std::nullopt) {
    return *whole;
  }
  const Value number = to_float(subject, {.positional = {nullptr}});
  if (number.is_none() || !std::isfinite(number.as_number())) return otherwise;
  if (std::abs(number.as_number()) >= 0x1p63) throw Error("Integers beyond 64 bits are not supported.");
  return static_cast<std::int64_t>(number.as_number());
}

Value absolute(const Value& subject, const Arguments& arguments) {
  arguments.expect_none();
  return calculate("*", subject, std::int64_t{subject.as_number() < 0 ? -1 : 1});
}

std::string indentation(const Value& width) {
  return (width.is_string() ? width : calculate("*", " ", width)).as_string();
}

Value indent(const Value& subject, const Arguments& arguments) {
  const Values given = arguments.bind({{.name = "width", .fallback = std::int64_t{4}},
                                       {.name = "first", .fallback = false},
                                       {.name = "blank", .fallback = false}});
  const std::string margin = indentation(given[0]);
  Values lines = call_method(subject.as_string() + "\n", "splitlines").items();
  check_size(margin.size() * lines.size());
  for (std::size_t i = 0; i < lines.size(); ++i) {
    if (i == 0 ? given[1].truthy() : given[2].truthy() || lines[i].truthy()) lines[i] = margin + lines[i].as_string();
  }
  return join(lines, "\n");
}

/// Unlike Python's method, this begins a word only after a space, a hyphen or an opening bracket.
Value title(const Value& subject, const Arguments& arguments) {
  const auto is_break = [](char32_t code) {
    return text::is_python_space(code) || std::u32string_view(U"-({[<").find(code) != std::string::npos;
  };
  const Value whole = string(subject, arguments);
  std::string result;
  for (std::string_view rest = whole.as_string(); !rest.empty();) {
    const auto after = is_break(text::first_character(rest).code) ? text::trim_left(rest, is_break)
                                                                  : text::trim_left(rest, std::not_fn(is_break));
    result += call_method(rest.substr(0, rest.size() - after.size()), "capitalize").as_string();
    rest = after;
  }
  return result;
}

Value safe(const Value& subject, const Arguments& arguments) {
  return Value::markup(string(subject, arguments).as_string());
}

/// transformers replaces Jinja's filter of this name by json.dumps().
Value tojson(const Value& subject, const Arguments& arguments) {
  const Values given = arguments.bind({{.name = "ensure_ascii", .fallback = false},
                                       {.name = "indent", .fallback = nullptr},
                                       {.name = "separators", .fallback = nullptr},
                                       {.name = "sort_keys", .fallback = false}});
  JsonStyle style{.ensure_ascii = given[0].truthy(), .sort_keys = given[3].truthy()};
  if (!given[1].is_none()) {
    style.indent = indentation(given[1]);
    style.item_separator = std::string(",");
  }
  if (!given[2].is_none()) {
    style.item_separator = item(given[2], std::int64_t{0}).as_string();
    style.key_separator = item(given[2], std::int64_t{1}).as_string();
  }
  return to_json(subject, style);
}

const std::map<std::string_view, Filter>& filters() {
  static const std::map<std::string_view, Filter> all{
      {"abs", absolute},
      {"count", length},
      {"d", fallback},
      {"default", fallback},
      {"dictsort", dictsort},
      {"first", item_at<0>},
      {"float", to_float},
      {"indent", indent},
      {"int", to_integer},
      {"items", pairs},
      {"join", join_items},
      {"last", item_at<-1>},
      {"length", length},
      {"list", list},
      {"map", map},
      {"max", extreme<true>},
      {"min", extreme<false>},
      {"reject", select<false, false>},
      {"rejectattr", select<false, true>},
      {"reverse", reverse},
      {"safe", safe},
      {"select", select<true, false>},
      {"selectattr", select<true, true>},
      {"sort", sort},
      {"string", string},
      {"sum", sum},
      {"title", title},
      {"tojson", tojson},
      {"unique", unique},
  };
  return all;
}

}  // namespace

Value apply_filter(const std::string& name, const Value& subject, const Arguments& arguments) {
  if (const auto filter = filters().find(name); filter != filters().end()) return filter->second(subject, arguments);
  if (name == "trim") return call_method(to_text(subject), "strip", arguments);
  if (name == "lower" || name == "upper" || name == "capitalize" || name == "replace") {
    return call_method(to_text(subject), name, arguments);
  }
  throw Error(fmt::format("The filter '{}' is not supported.", name));
}

}  // namespace trainyard::jinja
