#include "text/tokenizer/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <fmt/format.h>
#include <pcre2.h>

#include <array>

#include "base/error.h"
#include "text/unicode.h"

namespace trainyard::text {
namespace {

// Unlike Oniguruma, PCRE2's \s includes U+180E, and its \w excludes combining marks.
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
      throw_unsupported("regular expression", std::string(expression));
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

}  // namespace

std::optional<Span> Pattern::find_from(std::string_view text, std::size_t from) const {
  const auto* subject = reinterpret_cast<PCRE2_SPTR>(text.data());
  pcre2_match_data* data = match_data();
  int status = compiled_ ? pcre2_jit_match(code_.get(), subject, text.size(), from, 0, data, nullptr)
                         : PCRE2_ERROR_JIT_STACKLIMIT;
  if (status == PCRE2_ERROR_JIT_STACKLIMIT) {
    status = pcre2_match(code_.get(), subject, text.size(), from, PCRE2_NO_JIT | PCRE2_NO_UTF_CHECK, data, nullptr);
  }
  if (status == PCRE2_ERROR_NOMATCH) return std::nullopt;
  if (status < 0) throw InputError("The tokenizer cannot split this text: " + describe_status(status) + ".");
  const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(data);
  return Span{.begin = bounds[0], .end = bounds[1]};
}

Pattern::Pattern(const std::string& source, unsigned options) {
  int status = 0;
  PCRE2_SIZE offset = 0;
  code_ = {
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(), options, &status, &offset, nullptr),
      pcre2_code_free};
  if (!code_) {
    throw TokenizerError(fmt::format("Cannot read the regular expression '{}': {}.", source, describe_status(status)));
  }
  // If JIT compilation fails, the interpreter is used.
  compiled_ = pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE) == 0;
}

Pattern Pattern::regex(std::string_view expression) {
  return {translate(expression), PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C};
}

Pattern Pattern::literal(std::string_view text) { return {std::string(text), PCRE2_LITERAL}; }

Pattern Pattern::from(const TokenizerJson& json) {
  if (json.contains("Regex")) return regex(json.at("Regex").get<std::string>());
  return literal(json.at("String").get<std::string>());
}

void Pattern::for_each_match(std::string_view text, const std::function<void(Span)>& visit) const {
  std::optional<std::size_t> last_end;
  for (std::size_t from = 0; !text.empty() && from <= text.size();) {
    const auto match = find_from(text, from);
    if (!match) break;
    const bool empty = match->size() == 0;
    if (!empty || last_end != match->end) visit(*match);
    last_end = match->end;
    from = match->end + (empty ? std::max<std::size_t>(1, first_character(text.substr(match->end)).size) : 0);
  }
}

std::string Pattern::replace_all(std::string_view text, std::string_view replacement) const {
  std::string replaced;
  std::size_t done = 0;
  for_each_match(text, [&](Span match) {
    replaced.append(text.substr(done, match.begin - done)).append(replacement);
    done = match.end;
  });
  return replaced.append(text.substr(done));
}

}  // namespace trainyard::text
