#include "text/chat/thoughts.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "text/chat/text_format.h"
#include "text/unicode.h"

namespace trainyard::text {
namespace {

/// gpt-oss writes its reasoning and its answer as two messages, each on its own channel.
constexpr ThoughtSyntax kHarmony = {.opening = "<|channel|>analysis<|message|>",
                                    .closing = "<|end|><|start|>assistant",
                                    .no_thoughts = "<|channel|>final<|message|>"};
constexpr ThoughtSyntax kGemma = {
    .opening = "<|channel>thought\n", .closing = "\n<channel|>", .no_thoughts = "<|channel>thought\n<channel|>"};

bool opens_thoughts(const TextFormat& format, const ThoughtSyntax& syntax, std::span<const Token> prompt) {
  // Enough for any opening, even with one token for each byte.
  constexpr std::size_t kTokens = 32;
  return format.has_chat_template() &&
         syntax.is_opened_by(format.decode(prompt.last(std::min(kTokens, prompt.size()))));
}

ThoughtReader reader_after(const TextFormat& format, std::span<const Token> prompt) {
  const ThoughtSyntax syntax = ThoughtSyntax::of_template(format.chat_template_source());
  return ThoughtReader(syntax, opens_thoughts(format, syntax, prompt));
}

}  // namespace

ThoughtSyntax ThoughtSyntax::of_template(std::string_view source) {
  if (source.find(kHarmony.opening) != std::string_view::npos) return kHarmony;
  return source.find(trim_left(kGemma.closing)) != std::string_view::npos ? kGemma : ThoughtSyntax();
}

std::string ThoughtSyntax::block(std::string_view reasoning) const {
  return reasoning.empty() ? std::string(no_thoughts) : fmt::format("{}{}{}", opening, reasoning, closing);
}

bool ThoughtSyntax::is_opened_by(std::string_view prompt) const {
  return trim_right(prompt).ends_with(trim_right(opening));
}

bool ThoughtSyntax::is_closed_by(std::string_view prompt) const {
  return trim_right(prompt).ends_with(has_think_tags() ? kThinkClose : no_thoughts);
}

ThoughtReader::ThoughtReader(const ThoughtSyntax& syntax, bool is_opened)
    : syntax_(syntax),
      place_(is_opened ? Place::kInThoughts : Place::kBeforeMessage),
      ready_(is_opened ? ThoughtSyntax().opening : "") {
  if (syntax.has_think_tags()) place_ = Place::kInAnswer;
}

ThoughtReader::ThoughtReader(const TextFormat& format, std::span<const Token> prompt)
    : ThoughtReader(reader_after(format, prompt)) {}

std::string ThoughtReader::read(std::string_view more, bool may_grow) {
  held_back_ += more;
  while (place_ != Place::kInAnswer) {
    if (!(place_ == Place::kInThoughts ? read_thoughts(may_grow) : read_header(may_grow))) break;
  }
  if (place_ == Place::kInAnswer) pass(held_back_.size());
  return std::exchange(ready_, "");
}

bool ThoughtReader::read_header(bool may_grow) {
  const auto may_become = [&](std::string_view tag) {
    return tag.size() > held_back_.size() && tag.starts_with(held_back_);
  };
  if (may_grow && (may_become(syntax_.no_thoughts) || may_become(syntax_.opening))) return false;
  place_ = Place::kInAnswer;
  if (held_back_.starts_with(syntax_.no_thoughts)) {
    held_back_.erase(0, syntax_.no_thoughts.size());
  } else if (held_back_.starts_with(syntax_.opening)) {
    held_back_.erase(0, syntax_.opening.size());
    ready_ += ThoughtSyntax().opening;
    ends_line_ = true;
    place_ = Place::kInThoughts;
  }
  return true;
}

bool ThoughtReader::read_thoughts(bool may_grow) {
  const std::string_view tag = trim_left(syntax_.closing);
  const std::size_t end = held_back_.find(tag);
  if (end == std::string::npos) {
    std::size_t settled = may_grow ? held_back_.size() - std::min(held_back_.size(), tag.size()) : held_back_.size();
    while (!tag.starts_with(std::string_view(held_back_).substr(settled))) ++settled;
    pass(settled);
    return false;
  }
  pass(end);
  held_back_.erase(0, tag.size());
  ready_ += ThoughtSyntax().closing.substr(ends_line_ ? 1 : 0);
  place_ = Place::kBeforeMessage;
  return true;
}

void ThoughtReader::pass(std::size_t bytes) {
  if (bytes > 0) ends_line_ = held_back_[bytes - 1] == '\n';
  ready_.append(held_back_, 0, bytes);
  held_back_.erase(0, bytes);
}

}  // namespace trainyard::text
