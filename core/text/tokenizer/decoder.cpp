#include "text/tokenizer/decoder.h"

#include <fmt/format.h>

#include <charconv>

#include "text/tokenizer/pattern.h"
#include "text/tokenizer/pre_tokenizer.h"
#include "text/unicode.h"

namespace trainyard::text {
namespace {

using Parts = std::vector<std::string>;
using Step = std::function<void(Parts&)>;

Step on_each(const std::function<std::string(std::string_view)>& change) {
  return [change](Parts& parts) {
    for (std::string& part : parts) part = change(part);
  };
}

Step join_with(const std::string& separator) {
  return [separator](Parts& parts) { parts = {fmt::to_string(fmt::join(parts, separator))}; };
}

/// An added token may hold characters that spell no byte; it then stands for itself.
std::string spelled_bytes(std::string_view spelling) {
  std::string bytes;
  for (const std::string_view character : characters(spelling)) {
    const int byte = spelled_byte(first_character(character).code);
    if (byte < 0) return std::string(spelling);
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

std::string fallback_byte(std::string_view spelling) {
  if (spelling.size() == 6 && spelling.starts_with("<0x") && spelling.ends_with('>')) {
    unsigned char byte = 0;
    if (std::from_chars(&spelling[3], &spelling[5], byte, 16).ptr == &spelling[5]) return {static_cast<char>(byte)};
  }
  return std::string(spelling);
}

Step strip(const Description& step) {
  return on_each([content = step.at("content").get<std::string>(), start = step.at("start").get<int>(),
                  stop = step.at("stop").get<int>()](std::string_view part) {
    for (int i = 0; i < start && part.starts_with(content); ++i) part.remove_prefix(content.size());
    for (int i = 0; i < stop && part.ends_with(content); ++i) part.remove_suffix(content.size());
    return std::string(part);
  });
}

Step metaspace(const Description& step) {
  return [space = Pattern::literal(step.at("replacement").get<std::string>()),
          prepended = prepend_scheme(step) != "never"](Parts& parts) {
    for (std::size_t i = 0; i < parts.size(); ++i)
      parts[i] = space.replace_all(parts[i], i == 0 && prepended ? "" : " ");
  };
}

Step replace(const Description& step) {
  const bool needs_utf8 = step.at("pattern").contains("Regex");
  return on_each([needs_utf8, pattern = Pattern::from(step.at("pattern")),
                  content = step.at("content").get<std::string>()](std::string_view part) {
    return needs_utf8 && !is_utf8(part) ? std::string(part) : pattern.replace_all(part, content);
  });
}

Step make_step(const std::string& type, const Description& step) {
  if (type == "ByteLevel") return on_each(spelled_bytes);
  if (type == "ByteFallback") return on_each(fallback_byte);
  if (type == "Fuse") return join_with("");
  if (type == "Strip") return strip(step);
  if (type == "Metaspace") return metaspace(step);
  if (type == "Replace") return replace(step);
  refuse_component("decoder", type);
}

}  // namespace

Decoder::Decoder(const Description& description) {
  for_each_component(description, "decoders", [&](const std::string& type, const Description& step) {
    steps_.push_back(make_step(type, step));
    if (type == "ByteLevel") steps_.push_back(join_with(""));
  });
  steps_.push_back(join_with(description.is_null() ? " " : ""));
}

std::string Decoder::apply(std::vector<std::string> spellings) const {
  for (const Step& step : steps_) step(spellings);
  return std::move(spellings.front());
}

}  // namespace trainyard::text
