#include "data/io/row_json.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <vector>

#include "base/encoding.h"

namespace trainyard {
namespace {

constexpr std::size_t kMaxNesting = 100;    // Copying a JSON value recurses.
constexpr std::size_t kMaxFields = 10'000;  // Adding a field is linear in the number of fields.

/// Returns nlohmann's message without its prefix and without the quoted text, which may be long.
std::string syntax_reason(std::string_view reason) {
  if (const std::size_t dash = reason.find(" - "); dash != std::string_view::npos) reason.remove_prefix(dash + 3);
  return std::string(reason.substr(0, reason.find("; last read")));
}

class Builder final : public Json::json_sax_t {
 public:
  Builder(Json& result, std::string_view text, Decimals decimals) : next_(&result), text_(text), decimals_(decimals) {}

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(number_integer_t value) override { return add(value); }
  bool number_unsigned(number_unsigned_t value) override { return add(value); }
  bool string(string_t& value) override { return add(std::move(value)); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(std::size_t /*size*/) override { return open(Json::object()); }
  bool start_array(std::size_t /*size*/) override { return open(Json::array()); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool number_float(number_float_t value, const string_t& spelling) override {
    const bool is_text = open_.size() == 1 || (open_.size() == 3 && is_content_);
    if (decimals_ == Decimals::kAsNumbers || !is_text) return add(value);
    // The parser has put the locale's decimal point into it.
    std::string written = spelling;
    std::ranges::replace(written, ',', '.');
    return add(std::move(written));
  }

  bool key(string_t& name) override {
    lookups_ += open_.back()->size();
    if (lookups_ > kMaxFields * (kMaxFields - 1) / 2) {
      throw JsonRowError(fmt::format("has more than {} fields.", kMaxFields), 0);
    }
    is_content_ = name == "content" || name == "value";
    next_ = &(*open_.back())[name];
    return true;
  }

  bool parse_error(std::size_t position, const std::string& /*token*/, const Json::exception& error) override {
    const std::size_t offset = std::max<std::size_t>(position, 1) - 1;
    if (dynamic_cast<const Json::out_of_range*>(&error) != nullptr) {
      throw JsonRowError("has a number that is too large.", offset);
    }
    throw JsonRowError(
        fmt::format("is not valid JSON near {}: {}.", excerpt(text_, offset), syntax_reason(error.what())), offset);
  }

 private:
  bool add(Json value) {
    if (!open_.empty() && open_.back()->is_array()) next_ = &open_.back()->emplace_back();
    *next_ = std::move(value);
    return true;
  }

  bool open(Json container) {
    if (open_.size() == kMaxNesting) throw JsonRowError(fmt::format("is nested more than {} deep.", kMaxNesting), 0);
    add(std::move(container));
    open_.push_back(next_);
    return true;
  }

  bool close() {
    open_.pop_back();
    return true;
  }

  Json* next_;
  std::vector<Json*> open_;
  std::string_view text_;
  Decimals decimals_;
  std::size_t lookups_ = 0;
  bool is_content_ = false;
};

std::string with_null_for_non_finite(std::string_view text) {
  std::string result;
  bool quoted = false;
  while (!text.empty()) {
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
      if (quoted || !text.starts_with(word)) continue;
      result += "null";
      text.remove_prefix(word.size());
    }
    const std::string_view unit = text.substr(0, text.starts_with('\\') ? 2 : 1);
    if (unit == "\"") quoted = !quoted;
    result += unit;
    text.remove_prefix(unit.size());
  }
  return result;
}

Json parse_strictly(std::string_view text, Decimals decimals) {
  Json value;
  Builder builder(value, text, decimals);
  Json::sax_parse(text, &builder);
  return value;
}

}  // namespace

Json parse_row_json(std::string_view text, Decimals decimals) {
  const bool may_be_non_finite =
      text.find("NaN") != std::string_view::npos || text.find("Infinity") != std::string_view::npos;
  return may_be_non_finite ? parse_strictly(with_null_for_non_finite(text), decimals) : parse_strictly(text, decimals);
}

std::string as_json_line(std::string_view object) {
  object = object.substr(0, object.rfind('}') + 1).substr(object.find('{'));
  std::string line;
  // A string cannot span lines, so every line break is between tokens.
  for (const auto part : std::views::split(object, '\n')) {
    const std::string_view text(part.begin(), part.end());
    line += text.substr(std::min(text.find_first_not_of(" \t"), text.size()));
  }
  return with_null_for_non_finite(line);
}

}  // namespace trainyard
