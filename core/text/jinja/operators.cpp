#include "text/jinja/operators.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "text/jinja/methods.h"
#include "text/jinja/printing.h"

namespace trainyard::jinja {
namespace {

[[noreturn]] void refuse(std::string_view symbol, const Value& left, const Value& right) {
  throw Error(fmt::format("Cannot apply '{}' to {} and {}.", symbol, left.describe(), right.describe()));
}

bool is_list_or_tuple(const Value& value) { return value.is(SequenceKind::kList) || value.is(SequenceKind::kTuple); }

Value calculate_floats(std::string_view symbol, double left, double right) {
  if (symbol == "+") return left + right;
  if (symbol == "-") return left - right;
  if (symbol == "*") return left * right;
  if (symbol == "**") return std::pow(left, right);
  if (right == 0) throw Error("Division by zero.");
  if (symbol == "/") return left / right;
  double remainder = std::fmod(left, right);
  if (remainder != 0 && (remainder < 0) != (right < 0)) remainder += right;
  return symbol == "%" ? remainder : std::round((left - remainder) / right);
}

bool power_overflows(std::int64_t base, std::int64_t exponent, std::int64_t& result) {
  for (result = 1; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1 && __builtin_mul_overflow(result, base, &result)) return true;
    if (exponent > 1 && __builtin_mul_overflow(base, base, &base)) return true;
  }
  return false;
}

Value calculate_integers(std::string_view symbol, std::int64_t left, std::int64_t right) {
  std::int64_t result = 0;
  bool overflows = false;
  if (symbol == "+") {
    overflows = __builtin_add_overflow(left, right, &result);
  } else if (symbol == "-") {
    overflows = __builtin_sub_overflow(left, right, &result);
  } else if (symbol == "*") {
    overflows = __builtin_mul_overflow(left, right, &result);
  } else if (symbol == "**" && right >= 0) {
    overflows = power_overflows(left, right, result);
  } else if (symbol == "/" || symbol == "**" || right == 0) {
    return calculate_floats(symbol, static_cast<double>(left), static_cast<double>(right));
  } else if (left == std::numeric_limits<std::int64_t>::min()) {
    overflows = true;
  } else {
    // Python rounds down, not towards zero.
    const std::int64_t excess = left % right != 0 && (left < 0) != (right < 0) ? 1 : 0;
    result = symbol == "%" ? (left % right) + (excess * right) : (left / right) - excess;
  }
  if (overflows) throw Error("Integers beyond 64 bits are not supported.");
  return result;
}

Value repeat(const Value& unit, std::int64_t times) {
  times = unit.truthy() ? std::max<std::int64_t>(times, 0) : 0;
  check_size(times);
  check_size(times * unit.weight());
  spend(times);
  if (unit.is_string()) {
    std::string text;
    for (std::int64_t i = 0; i < times; ++i) text += unit.as_string();
    return text;
  }
  Values items;
  for (std::int64_t i = 0; i < times; ++i) std::ranges::copy(unit.as_sequence().items, std::back_inserter(items));
  return Value::sequence(std::move(items), unit.as_sequence().kind);
}

std::string escape_html(const Value& text) {
  if (text.is_markup()) return text.as_string();
  static const std::map<char, std::string> entities{
      {'&', "&amp;"}, {'<', "&lt;"}, {'>', "&gt;"}, {'\'', "&#39;"}, {'"', "&#34;"}};
  std::string escaped;
  for (const char next : text.as_string())
    escaped += entities.contains(next) ? entities.at(next) : std::string(1, next);
  return escaped;
}

Value add_strings(const Value& left, const Value& right) {
  if (left.is_markup() || right.is_markup()) return Value::markup(escape_html(left) + escape_html(right));
  return left.as_string() + right.as_string();
}

bool contains(const Value& whole, const Value& part) {
  if (whole.is_string()) return find_text(whole.as_string(), part.as_string()) != std::string::npos;
  const Values items = whole.items();
  return std::ranges::find(items, part) != items.end();
}

Value entry_or_undefined(const Value& owner, const std::string& name) {
  const Value* entry = owner.is_mapping() ? owner.as_mapping().find(name) : nullptr;
  return entry == nullptr ? Value::undefined(name) : *entry;
}

}  // namespace

Value calculate(std::string_view symbol, const Value& left, const Value& right) {
  if (symbol == "~") return to_text(left) + to_text(right);
  if (left.is_integer() && right.is_integer()) return calculate_integers(symbol, left.as_integer(), right.as_integer());
  if (left.is_number() && right.is_number()) return calculate_floats(symbol, left.as_number(), right.as_number());
  if (symbol == "+" && left.is_string() && right.is_string()) return add_strings(left, right);
  if (symbol == "+" && is_list_or_tuple(left) && right.is(left.as_sequence().kind)) {
    Values items = left.items();
    std::ranges::copy(right.as_sequence().items, std::back_inserter(items));
    return Value::sequence(std::move(items), left.as_sequence().kind);
  }
  if (symbol == "*" && (left.is_integer() || right.is_integer())) {
    const Value& unit = left.is_integer() ? right : left;
    if (unit.is_string() || is_list_or_tuple(unit))
      return repeat(unit, (left.is_integer() ? left : right).as_integer());
  }
  refuse(symbol, left, right);
}

bool less_than(const Value& left, const Value& right) {
  spend(2);
  if (left.is_integer() && right.is_integer()) return left.as_integer() < right.as_integer();
  if (left.is_number() && right.is_number()) return left.as_number() < right.as_number();
  // UTF-8 sorts by code point.
  if (left.is_string() && right.is_string()) return left.as_string() < right.as_string();
  if (!is_list_or_tuple(left) || !right.is(left.as_sequence().kind)) refuse("<", left, right);
  const Values& ours = left.as_sequence().items;
  const Values& theirs = right.as_sequence().items;
  const auto [first, second] = std::ranges::mismatch(ours, theirs);
  return second != theirs.end() && (first == ours.end() || less_than(*first, *second));
}

Entries sorted_by_key(const Entries& entries, bool descending) {
  const auto before = [descending](const Value& first, const Value& second) {
    return less_than(descending ? second : first, descending ? first : second);
  };
  const std::multimap<Value, Value, decltype(before)> sorted(entries.begin(), entries.end(), before);
  return {sorted.begin(), sorted.end()};
}

bool compare(std::string_view symbol, const Value& left, const Value& right) {
  if (symbol == "==") return left == right;
  if (symbol == "!=") return left != right;
  if (symbol == "in") return contains(right, left);
  if (symbol == "not in") return !contains(right, left);
  const bool ascending = symbol.starts_with('<');
  return less_than(ascending ? left : right, ascending ? right : left) || (symbol.ends_with('=') && left == right);
}

Value attribute(const Value& owner, const std::string& name) {
  if (owner.is_undefined()) owner.expected(fmt::format("something with '{}'", name));
  if (auto method = find_method(owner, name)) return *method;
  return entry_or_undefined(owner, name);
}

Value item(const Value& owner, const Value& key) {
  if (owner.is_undefined()) owner.expected("something to index");
  if (const Value* entry = owner.is_mapping() ? owner.as_mapping().find(key) : nullptr) return *entry;
  if (key.is_string()) return attribute(owner, key.as_string());
  const bool indexable = owner.is_string() || (owner.is_sequence() && !owner.is(SequenceKind::kGenerator));
  if (!key.is_integer() || !indexable) return {};
  const Value list = owner.is_string() ? Value::sequence(owner.items()) : owner;
  const Values& items = list.as_sequence().items;
  const std::int64_t index = key.as_integer() + (key.as_integer() < 0 ? std::ssize(items) : 0);
  return index >= 0 && index < std::ssize(items) ? items[index] : Value::undefined(fmt::format("[{}]", to_text(key)));
}

Value slice(const Value& owner, const Value& start, const Value& stop, const Value& step) {
  if (!owner.is_string() && (!owner.is_sequence() || owner.is(SequenceKind::kGenerator))) {
    owner.expected("a list or a string");
  }
  const Values items = owner.items();
  const std::int64_t size = std::ssize(items);
  const std::int64_t stride = step.is_none() ? 1 : std::clamp(step.as_integer(), -size - 1, size + 1);
  if (stride == 0) throw Error("A slice's step cannot be zero.");
  const std::int64_t lowest = stride > 0 ? 0 : -1;
  const std::int64_t highest = lowest + size;
  const auto bound = [&](const Value& given, std::int64_t otherwise) {
    if (given.is_none()) return otherwise;
    return std::clamp(given.as_integer() + (given.as_integer() < 0 ? size : 0), lowest, highest);
  };
  const std::int64_t end = bound(stop, stride > 0 ? highest : lowest);
  Values taken;
  for (std::int64_t i = bound(start, stride > 0 ? lowest : highest); stride > 0 ? i < end : i > end; i += stride) {
    taken.push_back(items[i]);
  }
  if (owner.is_sequence()) return Value::sequence(std::move(taken), owner.as_sequence().kind);
  return join(taken, "");
}

}  // namespace trainyard::jinja
