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

/// An added token may contain characters outside the byte-level alphabet. It is then returned unchanged.
std::string from_byte_level(std::string_view token_text) {
  std::string bytes;
  for (const std::string_view character : characters(token_text)) {
    const int byte = unicode_to_byte(first_character(character).code);
    if (byte < 0) return std::string(token_text);
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

std::string fallback_byte(std::string_view token_text) {
  if (token_text.size() == 6 && token_text.starts_with("<0x") && token_text.ends_with('>')) {
    unsigned char byte = 0;
    if (std::from_chars(&token_text[3], &token_text[5], byte, 16).ptr == &token_text[5])
      return {static_cast<char>(byte)};
  }
  return std::string(token_text);
}

Step strip(const TokenizerJson& step) {
  return on_each([content = step.at("content").get<std::string>(), start = step.at("start").get<int>(),
                  stop = step.at("stop").get<int>()](std::string_view part) {
    for (int i = 0; i < start && part.starts_with(content); ++i) part.remove_prefix(content.size());
    for (int i = 0; i < stop && part.ends_with(content); ++i) part.remove_suffix(content.size());
    return std::string(part);
  });
}

Step metaspace(const TokenizerJson& step) {
  return [space = Pattern::literal(step.at("replacement").get<std::string>()),
          prepended = prepend_scheme(step) != "never"](Parts& parts) {
    for (std::size_t i = 0; i < parts.size(); ++i)
      parts[i] = space.replace_all(parts[i], i == 0 && prepended ? "" : " ");
  };
}

Step replace(const TokenizerJson& step) {
  const bool needs_utf8 = step.at("pattern").contains("Regex");
  return on_each([needs_utf8, pattern = Pattern::from(step.at("pattern")),
                  content = step.at("content").get<std::string>()](std::string_view part) {
    return needs_utf8 && !is_utf8(part) ? std::string(part) : pattern.replace_all(part, content);
  });
}

Step make_step(const std::string& type, const TokenizerJson& step) {
  if (type == "ByteLevel") return on_each(from_byte_level);
  if (type == "ByteFallback") return on_each(fallback_byte);
  if (type == "Fuse") return join_with("");
  if (type == "Strip") return strip(step);
  if (type == "Metaspace") return metaspace(step);
  if (type == "Replace") return replace(step);
  throw_unsupported("decoder", type);
}

}  // namespace

Decoder::Decoder(const TokenizerJson& json) {
  for_each_component(json, "decoders", [&](const std::string& type, const TokenizerJson& step) {
    steps_.push_back(make_step(type, step));
    if (type == "ByteLevel") steps_.push_back(join_with(""));
  });
  steps_.push_back(join_with(json.is_null() ? " " : ""));
}

std::string Decoder::apply(std::vector<std::string> token_texts) const {
  for (const Step& step : steps_) step(token_texts);
  return std::move(token_texts.front());
}

}  // namespace trainyard::text
