#include "text/normalizer.h"

#include <utf8proc.h>

#include <cstdlib>
#include <memory>

#include "text/pattern.h"
#include "text/unicode.h"

namespace trainyard::text {
namespace {

using Step = std::function<std::string(std::string_view)>;

Step unicode_form(unsigned options) {
  return [options](std::string_view text) {
    utf8proc_uint8_t* bytes = nullptr;
    const auto size = utf8proc_map(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &bytes,
                                   static_cast<utf8proc_option_t>(options | UTF8PROC_STABLE));
    const std::unique_ptr<utf8proc_uint8_t, decltype(&std::free)> owner(bytes, std::free);
    if (size < 0) throw std::runtime_error(utf8proc_errmsg(size));
    return std::string(bytes, bytes + size);
  };
}

Step strip(bool left, bool right) {
  return [left, right](std::string_view text) {
    if (left) text = trim_left(text);
    return std::string(right ? trim_right(text) : text);
  };
}

Step make_step(const std::string& type, const Description& step) {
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
  refuse_component("normalizer", type);
}

}  // namespace

Normalizer::Normalizer(const Description& description) {
  for_each_component(description, "normalizers", [&](const std::string& type, const Description& step) {
    steps_.push_back(make_step(type, step));
  });
}

std::string Normalizer::apply(std::string_view text) const {
  std::string normalized(text);
  for (const Step& step : steps_) normalized = step(normalized);
  return normalized;
}

Piece Normalizer::apply(Piece piece) const {
  if (steps_.empty()) return piece;
  Piece normalized{.text = apply(piece.text), .opens_text = piece.opens_text};
  // A run of equal marks ends where the text up to its end does, once normalized.
  for (std::size_t begin = 0; begin < piece.marks.size();) {
    const std::size_t end = piece.marks.find_first_not_of(piece.marks[begin], begin);
    const std::size_t size =
        end == std::string::npos ? normalized.text.size() : apply(std::string_view(piece.text).substr(0, end)).size();
    normalized.marks.resize(size, piece.marks[begin]);
    begin = end;
  }
  return normalized;
}

}  // namespace trainyard::text
