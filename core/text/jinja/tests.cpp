#include <fmt/format.h>

#include <map>

#include "text/jinja/filters.h"
#include "text/jinja/operators.h"

namespace trainyard::jinja {
namespace {

bool has_remainder(const Value& subject, const Value& divisor, std::int64_t remainder) {
  return calculate("%", subject, divisor) == Value(remainder);
}

bool is_iterable(const Value& value) {
  return value.is_undefined() || value.is_string() || value.is_sequence() || value.is(MappingKind::kDict);
}

const std::map<std::string_view, bool (*)(const Value&)>& plain_tests() {
  static const std::map<std::string_view, bool (*)(const Value&)> tests{
      {"boolean", [](const Value& value) { return value.is_bool(); }},
      {"callable", [](const Value& value) { return value.is_function() || value.is_undefined(); }},
      {"defined", [](const Value& value) { return !value.is_undefined(); }},
      {"even", [](const Value& value) { return has_remainder(value, std::int64_t{2}, 0); }},
      {"false", [](const Value& value) { return value.is_bool() && !value.truthy(); }},
      {"float", [](const Value& value) { return value.is_float(); }},
      {"integer", [](const Value& value) { return value.is_integer() && !value.is_bool(); }},
      {"iterable", is_iterable},
      {"mapping", [](const Value& value) { return value.is(MappingKind::kDict); }},
      {"none", [](const Value& value) { return value.is_none(); }},
      {"number", [](const Value& value) { return value.is_number(); }},
      {"odd", [](const Value& value) { return has_remainder(value, std::int64_t{2}, 1); }},
      {"sequence", [](const Value& value) { return is_iterable(value) && !value.is(SequenceKind::kGenerator); }},
      {"string", [](const Value& value) { return value.is_string(); }},
      {"true", [](const Value& value) { return value.is_bool() && value.truthy(); }},
      {"undefined", [](const Value& value) { return value.is_undefined(); }},
  };
  return tests;
}

const std::map<std::string_view, std::string_view>& comparisons() {
  static const std::map<std::string_view, std::string_view> symbols{
      {"==", "=="}, {"eq", "=="}, {"equalto", "=="},    {"!=", "!="}, {"ne", "!="}, {"<", "<"},
      {"lt", "<"},  {"<=", "<="}, {"lessthan", "<"},    {"le", "<="}, {">", ">"},   {"gt", ">"},
      {">=", ">="}, {"ge", ">="}, {"greaterthan", ">"}, {"in", "in"}};
  return symbols;
}

}  // namespace

bool apply_test(const std::string& name, const Value& subject, const Arguments& arguments) {
  if (const auto test = plain_tests().find(name); test != plain_tests().end()) {
    arguments.expect_none();
    return test->second(subject);
  }
  const auto other = [&] { return arguments.bind({{.name = "other"}})[0]; };
  if (const auto symbol = comparisons().find(name); symbol != comparisons().end()) {
    return compare(symbol->second, subject, other());
  }
  if (name == "divisibleby") return has_remainder(subject, other(), 0);
  // Python guarantees identity for these values only.
  if (name == "sameas" && (other().is_none() || other().is_bool())) {
    return subject.is_bool() == other().is_bool() && subject == other();
  }
  throw Error(fmt::format("The test '{}' is not supported.", name));
}

}  // namespace trainyard::jinja
