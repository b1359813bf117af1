#include "text/jinja/value.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "text/unicode.h"

namespace trainyard::jinja {
namespace {

constexpr std::size_t kMaxSize = std::size_t{64} << 20U;
constexpr std::size_t kWeightOfItem = sizeof(Value);
// Comparing, printing and freeing a value all recurse.
constexpr int kMaxValueDepth = 100;

constexpr std::int64_t kUnitsOfRendering = 30'000'000;
constexpr std::int64_t kUnitsForEachByte = 32;
constexpr std::size_t kBytesOfUnit = 8;
constexpr std::size_t kUnitsOfItem = 2;

std::int64_t& units_left() {
  thread_local std::int64_t units = std::numeric_limits<std::int64_t>::max();
  return units;
}

int checked_depth(int depth) {
  if (depth > kMaxValueDepth)
    throw Error(fmt::format("Lists and dictionaries are nested too deeply: the limit is {} levels.", kMaxValueDepth));
  return depth;
}

}  // namespace

void check_size(std::size_t size) {
  if (size > kMaxSize)
    throw Error(fmt::format("A string or a list grows too large: the limit is {} MiB.", kMaxSize >> 20U));
}

WorkBudget::WorkBudget(std::size_t weight, std::int64_t renderings) {
  const std::int64_t granted =
      renderings * (kUnitsOfRendering + (kUnitsForEachByte * static_cast<std::int64_t>(weight)));
  withheld_ = std::max<std::int64_t>(units_left() - granted, 0);
  units_left() -= withheld_;
}

WorkBudget::~WorkBudget() { units_left() += withheld_; }

void spend(std::size_t units) {
  units_left() -= static_cast<std::int64_t>(units);
  if (units_left() < 0) throw Error("The template takes too many steps.");
}

std::size_t find_text(std::string_view whole, std::string_view part) {
  constexpr std::size_t kStretch = 4096;
  for (std::size_t from = 0; from <= whole.size(); from += kStretch) {
    const std::size_t at = whole.substr(from, kStretch + part.size()).find(part);
    spend(std::min({at, whole.size(), kStretch}) * part.size() / 1024);
    if (at != std::string::npos) return from + at;
  }
  return std::string::npos;
}

Value::Value(std::string text) : data_(std::make_shared<const std::string>(std::move(text))) {
  check_size(weight());
  spend((2 * kUnitsOfItem) + (weight() / kBytesOfUnit));
}

Value Value::undefined(std::string name) {
  Value value;
  value.data_ = Undefined{std::make_shared<const std::string>(std::move(name))};
  return value;
}

Value Value::markup(std::string text) {
  Value value(std::move(text));
  value.markup_ = true;
  return value;
}

Value Value::sequence(Values items, SequenceKind kind) {
  Sequence made{.items = std::move(items), .kind = kind};
  spend(kUnitsOfItem * made.items.size());
  for (const Value& item : made.items) {
    made.depth = std::max(made.depth, item.holder_depth());
    made.weight += kWeightOfItem + item.weight();
  }
  check_size(made.weight);
  Value value;
  value.data_ = std::make_shared<const Sequence>(std::move(made));
  return value;
}

Value Value::mapping(const Entries& entries, MappingKind kind) {
  auto made = std::make_shared<Mapping>(Mapping{.kind = kind});
  for (const auto& [key, item] : entries) {
    made->set(key, item);
    made->depth = std::max({made->depth, key.holder_depth(), item.holder_depth()});
    made->weight += kWeightOfItem + key.weight() + item.weight();
  }
  check_size(made->weight);
  Value value;
  value.data_ = std::move(made);
  return value;
}

Value Value::function(Function body) {
  Value value;
  value.data_ = std::make_shared<const Function>(std::move(body));
  return value;
}

Value Value::from_json(const Json& json, int depth) {
  checked_depth(depth);
  if (json.is_string()) return json.get<std::string>();
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_unsigned() && json.get<std::uint64_t>() > std::numeric_limits<std::int64_t>::max()) {
    throw Error("Integers beyond 64 bits are not supported.");
  }
  if (json.is_number_integer()) return json.get<std::int64_t>();
  if (json.is_number()) return json.get<double>();
  if (json.is_array()) {
    Values items;
    for (const Json& item : json) items.push_back(from_json(item, depth + 1));
    return sequence(std::move(items));
  }
  if (json.is_object()) {
    Entries entries;
    for (const auto& [key, item] : json.get_ref<const Json::object_t&>()) {
      entries.emplace_back(key, from_json(item, depth + 1));
    }
    return mapping(entries);
  }
  return nullptr;
}

int Value::holder_depth() const {
  // A namespace is mutable, so inside a collection it could form a cycle.
  if (is(MappingKind::kNamespace)) throw Error("A namespace inside another value is not supported.");
  if (is_sequence()) return checked_depth(as_sequence().depth + 1);
  return is_mapping() ? checked_depth(as_mapping().depth + 1) : 1;
}

bool Value::is(SequenceKind kind) const { return is_sequence() && as_sequence().kind == kind; }
bool Value::is(MappingKind kind) const { return is_mapping() && as_mapping().kind == kind; }

std::int64_t Value::as_integer() const {
  if (!is_integer()) expected("an integer");
  return is_bool() ? static_cast<std::int64_t>(std::get<bool>(data_)) : std::get<std::int64_t>(data_);
}

double Value::as_number() const {
  if (!is_number()) expected("a number");
  return is_float() ? std::get<double>(data_) : static_cast<double>(as_integer());
}

const std::string& Value::as_string() const {
  if (!is_string()) expected("a string");
  // The caller is likely to read the string, so charge for it.
  spend(weight() / kBytesOfUnit);
  return *std::get<Text>(data_);
}

const Sequence& Value::as_sequence() const {
  if (!is_sequence()) expected("a list");
  return *std::get<std::shared_ptr<const Sequence>>(data_);
}

const Mapping& Value::as_mapping() const {
  if (!is_mapping()) expected("a dictionary");
  return *std::get<std::shared_ptr<Mapping>>(data_);
}

const Function& Value::as_function() const {
  if (!is_function()) expected("a supported function or method");
  return *std::get<std::shared_ptr<const Function>>(data_);
}

bool Value::truthy() const {
  if (is_number()) return as_number() != 0;
  if (is_string()) return weight() > 0;
  if (is_sequence()) return is(SequenceKind::kGenerator) || !as_sequence().items.empty();
  if (is(MappingKind::kDict)) return !as_mapping().entries.empty();
  return !is_undefined() && !is_none();
}

Values Value::items() const {
  if (is_sequence()) {
    spend(as_sequence().items.size());
    return as_sequence().items;
  }
  Values all;
  if (is_string()) {
    check_size(weight() * kWeightOfItem);
    for (const std::string_view character : text::characters(as_string())) all.emplace_back(character);
  } else if (is(MappingKind::kDict)) {
    spend(as_mapping().entries.size());
    for (const auto& entry : as_mapping().entries) all.push_back(entry.first);
  } else if (!is_undefined()) {
    expected("a list, a dictionary or a string");
  }
  return all;
}

std::size_t Value::weight() const {
  if (is_string()) return std::get<Text>(data_)->size();
  if (is_sequence()) return as_sequence().weight;
  return is_mapping() ? as_mapping().weight : 1;
}

std::string Value::describe() const {
  if (const auto* missing = std::get_if<Undefined>(&data_)) {
    return missing->name ? fmt::format("the undefined '{}'", *missing->name) : "an undefined value";
  }
  if (is_none()) return "none";
  if (is_bool()) return "a boolean";
  if (is_number()) return is_float() ? "a float" : "an integer";
  if (is_string()) return "a string";
  if (is(SequenceKind::kList)) return "a list";
  if (is_sequence()) return is(SequenceKind::kTuple) ? "a tuple" : "an iterator";
  if (is_mapping()) return is(MappingKind::kDict) ? "a dictionary" : "an object";
  return "a function";
}

void Value::expected(std::string_view wanted) const {
  throw Error(fmt::format("Expected {} but found {}.", wanted, describe()));
}

void Value::assign(const std::string& name, const Value& value) const {
  if (!is(MappingKind::kNamespace)) expected("a namespace");
  Mapping& space = *std::get<std::shared_ptr<Mapping>>(data_);
  space.depth = std::max(space.depth, value.holder_depth());
  space.set(name, value);
}

bool Value::operator==(const Value& other) const {
  spend(1);
  if (is_integer() && other.is_integer()) return as_integer() == other.as_integer();
  if (is_number() && other.is_number()) return as_number() == other.as_number();
  if (data_.index() != other.data_.index()) return false;
  if (is_string()) return weight() == other.weight() && as_string() == other.as_string();
  if (is_sequence()) return other.is(as_sequence().kind) && as_sequence().items == other.as_sequence().items;
  if (is_function()) return &as_function() == &other.as_function();
  if (!is_mapping()) return true;
  if (!is(MappingKind::kDict) || !other.is(MappingKind::kDict)) return &as_mapping() == &other.as_mapping();
  return as_mapping().entries.size() == other.as_mapping().entries.size() &&
         std::ranges::all_of(as_mapping().entries, [&](const auto& entry) {
           const Value* twin = other.as_mapping().find(entry.first);
           return twin != nullptr && *twin == entry.second;
         });
}

const Value* Mapping::find(const Value& key) const {
  const auto found = std::ranges::find(entries, key, &Entries::value_type::first);
  return found == entries.end() ? nullptr : &found->second;
}

void Mapping::set(const Value& key, const Value& value) {
  const auto found = std::ranges::find(entries, key, &Entries::value_type::first);
  if (found == entries.end()) {
    entries.emplace_back(key, value);
  } else {
    found->second = value;
  }
}

Values Arguments::bind(const std::vector<Parameter>& parameters) const {
  if (positional.size() > parameters.size()) {
    throw Error(fmt::format("Expected at most {} arguments but found {}.", parameters.size(), positional.size()));
  }
  const auto rest = std::span(parameters).subspan(positional.size());
  for (const auto& [name, value] : named) {
    if (std::ranges::find(rest, name, &Parameter::name) == rest.end()) {
      throw Error(fmt::format("The argument '{}' is not supported here.", name));
    }
  }
  Values bound = positional;
  for (const Parameter& parameter : rest) {
    const auto given = std::ranges::find_if(named, [&](const auto& entry) { return entry.first == parameter.name; });
    if (given == named.end() && parameter.fallback.is_undefined()) {
      throw Error(fmt::format("The argument '{}' is missing.", parameter.name));
    }
    bound.push_back(given == named.end() ? parameter.fallback : given->second);
  }
  return bound;
}

void Arguments::expect_none() const {
  if (!positional.empty() || !named.empty()) throw Error("No arguments are supported here.");
}

}  // namespace trainyard::jinja
