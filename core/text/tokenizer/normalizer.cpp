#include "text/tokenizer/normalizer.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <map>

#include "text/tokenizer/base64.h"
#include "text/tokenizer/character_map.h"
#include "text/tokenizer/pattern.h"
#include "text/unicode.h"

namespace trainyard::text {
namespace {

using Step = std::function<std::string(std::string_view)>;

using Codes = std::vector<utf8proc_int32_t>;

int combining_class(utf8proc_int32_t code) { return utf8proc_get_property(code)->combining_class; }

/// Sorts combining marks into canonical order. utf8proc_map() is quadratic in the length of a run of marks.
void order_marks(Codes& codes) {
  for (auto run = codes.begin(); run != codes.end();) {
    run = std::find_if(run, codes.end(), [](auto code) { return combining_class(code) != 0; });
    const auto end = std::find_if(run, codes.end(), [](auto code) { return combining_class(code) == 0; });
    if (!std::ranges::is_sorted(run, end, {}, combining_class)) {
      std::multimap<int, utf8proc_int32_t> marks;
      for (auto mark = run; mark != end; ++mark) marks.emplace(combining_class(*mark), *mark);
      std::ranges::transform(marks, run, [](const auto& mark) { return mark.second; });
    }
    run = end;
  }
}

void append_in_form(std::string_view text, utf8proc_option_t options, Codes& codes, std::string& result) {
  codes.clear();
  while (!text.empty()) {
    const Character next = first_character(text);
    text.remove_prefix(next.size);
    // No character decomposes into more than 18 code points.
    std::array<utf8proc_int32_t, 32> parts{};
    const auto count =
        utf8proc_decompose_char(static_cast<utf8proc_int32_t>(next.code), parts.data(), parts.size(), options, nullptr);
    codes.insert(codes.end(), parts.begin(), parts.begin() + count);
  }
  order_marks(codes);
  // utf8proc_reencode composes, then overwrites the code points with zero-terminated UTF-8.
  codes.push_back(0);
  const auto size = utf8proc_reencode(codes.data(), std::ssize(codes) - 1, options);
  result.append(reinterpret_cast<const char*>(codes.data()), size);
}

/// Skips runs of ASCII, which no form changes, except that the last character may compose with following marks.
Step unicode_form(unsigned form) {
  return [options = static_cast<utf8proc_option_t>(form | UTF8PROC_STABLE)](std::string_view text) {
    const auto is_ascii = [](unsigned char byte) { return byte < 0x80; };
    std::string result;
    Codes codes;
    for (const auto* done = text.begin(); done != text.end();) {
      const auto* other = std::find_if_not(done, text.end(), is_ascii);
      const auto* begin = other == done ? other : other - 1;
      result.append(done, begin);
      done = std::find_if(other, text.end(), is_ascii);
      append_in_form({begin, done}, options, codes, result);
    }
    return result;
  };
}

Step strip(bool left, bool right) {
  return [left, right](std::string_view text) {
    if (left) text = trim_left(text);
    return std::string(right ? trim_right(text) : text);
  };
}

Step make_step(const std::string& type, const TokenizerJson& step) {
  if (type == "NFC") return unicode_form(UTF8PROC_COMPOSE);
  if (type == "NFD") return unicode_form(UTF8PROC_DECOMPOSE);
  if (type == "NFKC") return unicode_form(UTF8PROC_COMPOSE | UTF8PROC_COMPAT);
  if (type == "NFKD") return unicode_form(UTF8PROC_DECOMPOSE | UTF8PROC_COMPAT);
  if (type == "Lowercase") return lower_case;
  if (type == "Strip") return strip(flag(step, "strip_left"), flag(step, "strip_right"));
  if (type == "StripAccents") {
    return [accents = Pattern::regex(R"(\p{M})")](std::string_view text) { return accents.replace_all(text, ""); };
  }
  if (type == "Prepend") {
    return [prefix = step.at("prepend").get<std::string>()](std::string_view text) {
      return text.empty() ? std::string() : prefix + std::string(text);
    };
  }
  if (type == "Replace") {
    return [pattern = Pattern::from(step.at("pattern")), content = step.at("content").get<std::string>()](
               std::string_view text) { return pattern.replace_all(text, content); };
  }
  if (type == "Precompiled") {
    return CharacterMap(from_base64(step.at("precompiled_charsmap").get<std::string>()).value_or(""));
  }
  throw_unsupported("normalizer", type);
}

}  // namespace

Normalizer::Normalizer(const TokenizerJson& json) {
  for_each_component(json, "normalizers", [&](const std::string& type, const TokenizerJson& step) {
    steps_.push_back(make_step(type, step));
  });
}

std::string Normalizer::apply(std::string_view text) const {
  std::string normalized(text);
  for (const Step& step : steps_) normalized = step(normalized);
  return normalized;
}

Piece Normalizer::apply(const Piece& piece, PieceBuffer& buffer) const {
  if (steps_.empty()) return piece;
  buffer = {.text = apply(piece.text)};
  // A boundary in the mask moves to the length of the normalized text before it.
  for (std::size_t begin = 0; begin < piece.mask.size();) {
    const std::size_t end = piece.mask.find_first_not_of(piece.mask[begin], begin);
    const std::size_t size = end == std::string::npos ? buffer.text.size() : apply(piece.text.substr(0, end)).size();
    buffer.mask.resize(size, piece.mask[begin]);
    begin = end;
  }
  return buffer.view(piece);
}

}  // namespace trainyard::text
