#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "base/json.h"

// The values that a Jinja template computes with, and the limits on rendering.

namespace trainyard::jinja {

/// A template cannot be parsed or rendered. `line` is 0 until the evaluator fills it in.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& problem, int line = 0) : std::runtime_error(problem), line_(line) {}
  [[nodiscard]] int line() const { return line_; }

 private:
  int line_;
};

/// The template called raise_exception() to reject its input.
class RaisedException : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Throws if a string or collection grows beyond what any chat needs.
void check_size(std::size_t size);

/// Limits the template work on this thread for the object's lifetime, within any enclosing budget. Work is counted
/// rather than timed, so a template fails on every machine or on none. One unit is about ten nanoseconds.
class WorkBudget {
 public:
  /// Allows `renderings` renderings of variables of total `weight`, with a wide margin.
  WorkBudget(std::size_t weight, std::int64_t renderings);
  WorkBudget(const WorkBudget&) = delete;
  WorkBudget& operator=(const WorkBudget&) = delete;
  WorkBudget(WorkBudget&&) = delete;
  WorkBudget& operator=(WorkBudget&&) = delete;
  ~WorkBudget();

 private:
  /// The part of the enclosing budget that exceeds this one.
  std::int64_t withheld_;
};

/// Throws once the budget is used up.
void spend(std::size_t units);
/// Like std::string_view::find(), but charges the budget for the worst case.
std::size_t find_text(std::string_view whole, std::string_view part);

struct Sequence;
struct Mapping;
struct Arguments;
class Value;
using Values = std::vector<Value>;
using Entries = std::vector<std::pair<Value, Value>>;
using Function = std::function<Value(const Arguments&)>;

/// A view is a range or a dictionary's keys, values or items. A generator is the result of map or select.
enum class SequenceKind : std::uint8_t { kList, kTuple, kView, kGenerator };
/// Only a namespace can be changed. An object, such as `loop`, has attributes and nothing else.
enum class MappingKind : std::uint8_t { kDict, kNamespace, kObject };

/// One of Python's values. Cheap to copy. Every as_...() throws Error on a value of another type.
class Value {
 public:
  /// Undefined.
  Value() = default;
  Value(std::nullptr_t) : data_(nullptr) {}
  Value(bool truth) : data_(truth) {}
  Value(std::int64_t number) : data_(number) {}
  Value(double number) : data_(number) {}
  Value(std::string text);
  Value(std::string_view text) : Value(std::string(text)) {}
  Value(const char* text) : Value(std::string(text)) {}

  /// `name` is the missing variable or attribute, for error messages.
  static Value undefined(std::string name);
  /// The result of the `safe` filter: a string that HTML-escapes any other string added to it.
  static Value markup(std::string text);
  static Value sequence(Values items, SequenceKind kind = SequenceKind::kList);
  /// For duplicate keys, the last value wins and keeps the first key's position.
  static Value mapping(const Entries& entries, MappingKind kind = MappingKind::kDict);
  static Value function(Function body);
  static Value from_json(const Json& json, int depth = 0);

  [[nodiscard]] bool is_undefined() const { return std::holds_alternative<Undefined>(data_); }
  [[nodiscard]] bool is_none() const { return std::holds_alternative<std::nullptr_t>(data_); }
  [[nodiscard]] bool is_bool() const { return std::holds_alternative<bool>(data_); }
  /// As in Python, True and False are integers.
  [[nodiscard]] bool is_integer() const { return is_bool() || std::holds_alternative<std::int64_t>(data_); }
  [[nodiscard]] bool is_float() const { return std::holds_alternative<double>(data_); }
  [[nodiscard]] bool is_number() const { return is_integer() || is_float(); }
  [[nodiscard]] bool is_string() const { return std::holds_alternative<Text>(data_); }
  [[nodiscard]] bool is_markup() const { return markup_; }
  [[nodiscard]] bool is_sequence() const { return std::holds_alternative<std::shared_ptr<const Sequence>>(data_); }
  [[nodiscard]] bool is_mapping() const { return std::holds_alternative<std::shared_ptr<Mapping>>(data_); }
  [[nodiscard]] bool is_function() const { return std::holds_alternative<std::shared_ptr<const Function>>(data_); }
  [[nodiscard]] bool is(SequenceKind kind) const;
  [[nodiscard]] bool is(MappingKind kind) const;

  [[nodiscard]] std::int64_t as_integer() const;
  [[nodiscard]] double as_number() const;
  [[nodiscard]] const std::string& as_string() const;
  [[nodiscard]] const Sequence& as_sequence() const;
  [[nodiscard]] const Mapping& as_mapping() const;
  [[nodiscard]] const Function& as_function() const;

  [[nodiscard]] bool truthy() const;
  /// What a `for` loop iterates over: items, keys or characters, and nothing for an undefined value.
  [[nodiscard]] Values items() const;
  /// The approximate serialized size in bytes.
  [[nodiscard]] std::size_t weight() const;
  /// "a string", "none", "the undefined 'tools'".
  [[nodiscard]] std::string describe() const;
  /// Throws "Expected `wanted` but found ...".
  [[noreturn]] void expected(std::string_view wanted) const;

  /// Sets a namespace's attribute, for every copy of this value.
  void assign(const std::string& name, const Value& value) const;

  bool operator==(const Value& other) const;

 private:
  struct Undefined {
    std::shared_ptr<const std::string> name;
  };
  using Text = std::shared_ptr<const std::string>;

  /// The nesting depth of a collection that contains this value.
  [[nodiscard]] int holder_depth() const;

  std::variant<Undefined, std::nullptr_t, bool, std::int64_t, double, Text, std::shared_ptr<const Sequence>,
               std::shared_ptr<Mapping>, std::shared_ptr<const Function>>
      data_;
  bool markup_ = false;
};

struct Sequence {
  Values items;
  SequenceKind kind = SequenceKind::kList;
  int depth = 0;
  std::size_t weight = 1;
};

struct Mapping {
  Entries entries;
  MappingKind kind = MappingKind::kDict;
  int depth = 0;
  std::size_t weight = 1;

  [[nodiscard]] const Value* find(const Value& key) const;
  void set(const Value& key, const Value& value);
};

struct Arguments {
  /// Without a fallback the parameter is required.
  struct Parameter {
    std::string_view name;
    Value fallback;
  };

  Values positional;
  std::vector<std::pair<std::string, Value>> named;

  /// A value for each parameter, in order. Throws on an argument that is missing, unknown or one too many.
  [[nodiscard]] Values bind(const std::vector<Parameter>& parameters) const;
  void expect_none() const;
};

}  // namespace trainyard::jinja
