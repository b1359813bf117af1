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

namespace trainyard::jinja {

/// A template that cannot be read or rendered. `line` is 0 until the evaluator fills it in.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& problem, int line = 0) : std::runtime_error(problem), line_(line) {}
  [[nodiscard]] int line() const { return line_; }

 private:
  int line_;
};

/// The template called raise_exception(): the fault is in what it was given.
class Refusal : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Throws where a text or a collection grows beyond what any chat needs.
void check_size(std::size_t size);

/// Limits the work that this thread does on values while the object lives, within any allowance around it. Work is
/// counted and not timed, so a template fails on every machine or on none. A unit takes some ten nanoseconds.
class Allowance {
 public:
  /// For `renderings` of variables that weigh `weight`: far more than walking them a few times takes.
  Allowance(std::size_t weight, std::int64_t renderings);
  Allowance(const Allowance&) = delete;
  Allowance& operator=(const Allowance&) = delete;
  Allowance(Allowance&&) = delete;
  Allowance& operator=(Allowance&&) = delete;
  ~Allowance();

 private:
  /// What the allowance around this one has beyond it.
  std::int64_t withheld_;
};

/// Throws once the allowance is used up.
void spend(std::size_t units);
/// As std::string_view::find(), paying for the worst case of what it has read.
std::size_t find_text(std::string_view whole, std::string_view part);

struct Sequence;
struct Mapping;
struct Arguments;
class Value;
using Values = std::vector<Value>;
using Entries = std::vector<std::pair<Value, Value>>;
using Function = std::function<Value(const Arguments&)>;

/// A view is a range or a dictionary's keys, values or items. A generator is what map and select give.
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

  /// `name` is what the template asked for.
  static Value undefined(std::string name);
  /// What the `safe` filter gives: a string that escapes the HTML in any other string added to it.
  static Value markup(std::string text);
  static Value sequence(Values items, SequenceKind kind = SequenceKind::kList);
  /// Of entries with equal keys, the last value takes the first one's place.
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
  /// What a `for` loop walks: items, keys or characters, and nothing for an undefined value.
  [[nodiscard]] Values items() const;
  /// Roughly the bytes that writing it out would take.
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

  /// The depth of a collection that holds this.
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
