#include "text/jinja/globals.h"

#include <clocale>
#include <utility>

#include "text/jinja/operators.h"
#include "text/jinja/printing.h"

namespace trainyard::jinja {
namespace {

// The limit of Jinja's sandbox.
constexpr std::size_t kMaxRange = 100'000;

Value range(const Arguments& arguments) {
  Values given = arguments.bind(
      {{.name = "start"}, {.name = "stop", .fallback = nullptr}, {.name = "step", .fallback = std::int64_t{1}}});
  if (given[1].is_none()) given[1] = std::exchange(given[0], std::int64_t{0});
  const std::int64_t stop = given[1].as_integer();
  const std::int64_t step = given[2].as_integer();
  if (step == 0) throw Error("A range's step cannot be zero.");
  Values numbers;
  for (std::int64_t next = given[0].as_integer(); step > 0 ? next < stop : next > stop;) {
    if (numbers.size() == kMaxRange) throw Error("This range is too long: the limit is 100,000 numbers.");
    numbers.emplace_back(next);
    next = calculate("+", next, step).as_integer();
  }
  return Value::sequence(std::move(numbers), SequenceKind::kView);
}

template <MappingKind kKind>
Value make_mapping(const Arguments& arguments) {
  Entries entries;
  if (arguments.positional.size() > 1) throw Error("Expected at most one positional argument.");
  for (const Value& source : arguments.positional) {
    for (const Value& entry : source.items()) {
      if (source.is_mapping()) {
        entries.emplace_back(entry, item(source, entry));
      } else {
        entries.emplace_back(item(entry, std::int64_t{0}), item(entry, std::int64_t{1}));
      }
    }
  }
  for (const auto& [name, value] : arguments.named) entries.emplace_back(name, value);
  return Value::mapping(entries, kKind);
}

Value raise_exception(const Arguments& arguments) {
  throw RaisedException(to_text(arguments.bind({{.name = "message"}})[0]));
}

Value format_time(std::time_t now, const Arguments& arguments) {
  const Value format = arguments.bind({{.name = "format"}})[0];
  std::tm local{};
  localtime_r(&now, &local);
  // The GUI adopts the user's locale, and a prompt must not depend on the locale.
  static const locale_t plain = newlocale(LC_ALL_MASK, "C", nullptr);
  std::string text(64 + (32 * format.weight()), '\0');
  text.resize(strftime_l(text.data(), text.size(), format.as_string().c_str(), &local, plain));
  return text;
}

}  // namespace

Entries global_functions(std::time_t now) {
  return {
      {"dict", Value::function(make_mapping<MappingKind::kDict>)},
      {"namespace", Value::function(make_mapping<MappingKind::kNamespace>)},
      {"raise_exception", Value::function(raise_exception)},
      {"range", Value::function(range)},
      {"strftime_now", Value::function([now](const Arguments& arguments) { return format_time(now, arguments); })},
  };
}

Value loop_object(const Values& items, std::int64_t index) {
  const std::int64_t length = std::ssize(items);
  const auto cycle = [index](const Arguments& arguments) {
    if (arguments.positional.empty()) throw Error("There is nothing to cycle through.");
    return arguments.positional[index % std::ssize(arguments.positional)];
  };
  return Value::mapping({{"index0", index},
                         {"index", index + 1},
                         {"first", index == 0},
                         {"last", index + 1 == length},
                         {"length", length},
                         {"revindex", length - index},
                         {"revindex0", length - index - 1},
                         {"previtem", index > 0 ? items[index - 1] : Value()},
                         {"nextitem", index + 1 < length ? items[index + 1] : Value()},
                         {"depth", std::int64_t{1}},
                         {"depth0", std::int64_t{0}},
                         {"cycle", Value::function(cycle)}},
                        MappingKind::kObject);
}

}  // namespace trainyard::jinja
