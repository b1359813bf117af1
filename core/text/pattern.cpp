#include "text/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <fmt/format.h>
#include <pcre2.h>

#include <array>

#include "base/error.h"
#include "text/unicode.h"

namespace trainyard::text {
namespace {

// PCRE2's own \s takes in U+180E, and its \w leaves out combining marks.
constexpr std::string_view kSpaces =
    R"(\t-\r \x{85}\x{a0}\x{1680}\x{2000}-\x{200a}\x{2028}\x{2029}\x{202f}\x{205f}\x{3000})";
constexpr std::string_view kWordCharacters = R"(\p{L}\p{M}\p{Nd}\p{Nl}\p{Pc}\x{200c}\x{200d})";

std::string translate_escape(char letter, bool in_class) {
  const bool space = letter == 's' || letter == 'S';
  if (!space && letter != 'w' && letter != 'W') return {'\\', letter};
  const std::string_view members = space ? kSpaces : kWordCharacters;
  const bool negated = letter == 'S' || letter == 'W';
  if (!in_class) return fmt::format("[{}{}]", negated ? "^" : "", members);
  if (!negated) return std::string(members);
  return space ? R"(\P{White_Space})" : R"(\W)";
}

std::string translate(std::string_view expression) {
  std::string translated;
  bool in_class = false;
  for (std::size_t i = 0; i < expression.size(); ++i) {
    const char next = expression[i];
    if (next == '\\' && i + 1 < expression.size()) {
      translated += translate_escape(expression[++i], in_class);
      continue;
    }
    // PCRE2 would read a nested class or an intersection as plain characters.
    if (in_class && (next == '[' || expression.substr(i).starts_with("&&"))) {
      refuse_component("regular expression", std::string(expression));
    }
    if (next == '[' || next == ']') in_class = next == '[';
    translated += next;
  }
  return translated;
}

std::string describe_status(int status) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(status, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

pcre2_match_data* match_data() {
  thread_local const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> data(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  return data.get();
}

std::optional<Span> find_from(const pcre2_code* code, std::string_view text, std::size_t from) {
  const auto match = [&](unsigned options) {
    return pcre2_match(code, reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), from, options | PCRE2_NO_UTF_CHECK,
                       match_data(), nullptr);
  };
  int status = match(0);
  if (status == PCRE2_ERROR_JIT_STACKLIMIT) status = match(PCRE2_NO_JIT);
  if (status == PCRE2_ERROR_NOMATCH) return std::nullopt;
  if (status < 0) throw InputError("The tokenizer cannot split this text: " + describe_status(status) + ".");
  const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(match_data());
  return Span{.begin = bounds[0], .end = bounds[1]};
}

}  // namespace

Pattern::Pattern(const std::string& source, unsigned options) {
  int status = 0;
  PCRE2_SIZE offset = 0;
  code_ = {
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(), options, &status, &offset, nullptr),
      pcre2_code_free};
  if (!code_) {
    throw DescriptionError(
        fmt::format("Cannot read the regular expression '{}': {}.", source, describe_status(status)));
  }
  // Where this fails, matching is interpreted instead.
  pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);
}

Pattern Pattern::regex(std::string_view expression) {
  return {translate(expression), PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C};
}

Pattern Pattern::literal(std::string_view text) { return {std::string(text), PCRE2_LITERAL}; }

Pattern Pattern::from(const Description& description) {
  if (description.contains("Regex")) return regex(description.at("Regex").get<std::string>());
  return literal(description.at("String").get<std::string>());
}

std::vector<Span> Pattern::find_all(std::string_view text) const {
  std::vector<Span> found;
  if (text.empty()) return found;
  for (std::size_t from = 0; from <= text.size();) {
    const auto match = find_from(code_.get(), text, from);
    if (!match) break;
    const bool empty = match->size() == 0;
    if (!empty || found.empty() || found.back().end != match->end) found.push_back(*match);
    from = match->end + (empty ? std::max<std::size_t>(1, first_character(text.substr(match->end)).size) : 0);
  }
  return found;
}

std::string Pattern::replace_all(std::string_view text, std::string_view replacement) const {
  std::string replaced;
  std::size_t done = 0;
  for (const Span match : find_all(text)) {
    replaced.append(text.substr(done, match.begin - done)).append(replacement);
    done = match.end;
  }
  return replaced.append(text.substr(done));
}

}  // namespace trainyard::text
