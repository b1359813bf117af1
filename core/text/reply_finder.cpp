#include "text/reply_finder.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "text/jinja/operators.h"
#include "text/tokenizer.h"
#include "text/unicode.h"

namespace trainyard::text {
namespace {

using jinja::item;
using jinja::Value;
using jinja::Values;

constexpr std::size_t kNowhere = std::string::npos;

/// A text that `rendering` does not hold. Digits pass unchanged through trimming, changes of case and JSON.
std::string stand_in_for(std::string_view rendering) {
  for (std::int64_t count = 0;; ++count) {
    std::string candidate = fmt::format("90{}27182818284", count);
    if (rendering.find(candidate) == kNowhere) return candidate;
  }
}

Value message(const char* role, const std::string& content) {
  return Value::mapping({{"role", role}, {"content", content}});
}

Value with_entry(const Value& original, const char* key, const Value& value) {
  jinja::Entries entries = original.as_mapping().entries;
  entries.emplace_back(key, value);
  return Value::mapping(entries);
}

Value with_content(const Value& original, const std::string& content) {
  const bool in_parts = item(original, "content").is_sequence();
  return with_entry(original, "content",
                    in_parts ? Value::sequence({Value::mapping({{"type", "text"}, {"text", content}})}) : content);
}

/// With `mark` before the name of its last tool call; nothing if it has no call with a name.
std::optional<Value> with_marked_call(const Value& original, const std::string& mark) {
  const Value listed = item(original, "tool_calls");
  Values calls = listed.is_sequence() ? listed.items() : Values();
  if (calls.empty() || !calls.back().is_mapping()) return std::nullopt;
  const bool wrapped = item(calls.back(), "function").is_mapping();
  Value function = wrapped ? item(calls.back(), "function") : calls.back();
  if (!item(function, "name").is_string()) return std::nullopt;
  function = with_entry(function, "name", mark + item(function, "name").as_string());
  calls.back() = wrapped ? with_entry(calls.back(), "function", function) : function;
  return with_entry(original, "tool_calls", Value::sequence(std::move(calls)));
}

Values first_of(const Values& messages, std::size_t count) {
  return {messages.begin(), messages.begin() + static_cast<std::ptrdiff_t>(count)};
}

std::size_t common_prefix(std::string_view first, std::string_view second) {
  return std::ranges::mismatch(first, second).in1 - first.begin();
}

std::size_t common_suffix(std::string_view first, std::string_view second) {
  return std::ranges::mismatch(first.rbegin(), first.rend(), second.rbegin(), second.rend()).in1 - first.rbegin();
}

/// The ways in which templates commonly print a content, the untouched first.
std::array<std::string_view, 4> printings_of(std::string_view content) {
  const std::string_view left = trim_left(content, is_python_space);
  return {content, trim_right(left, is_python_space), left, trim_right(content, is_python_space)};
}

class ReplyFinder {
 public:
  ReplyFinder(const Render& render, const Values& messages, std::string_view text, const ReplyShape& shape,
              const Tokenizer& tokenizer)
      : render_(&render),
        messages_(&messages),
        text_(text),
        shape_(&shape),
        tokenizer_(&tokenizer),
        stand_in_(stand_in_for(text)) {}

  [[nodiscard]] std::vector<Span> find_all() const {
    std::vector<Span> replies;
    std::vector<std::size_t> plain;
    for (std::size_t i = 0; i < messages_->size(); ++i) {
      if (item((*messages_)[i], "role") != Value("assistant")) continue;
      if (const std::optional<Span> calls = find_calls(i)) {
        replies.push_back(*calls);
      } else {
        plain.push_back(i);
      }
    }
    const std::vector<Span> contents = find_unchanged(plain);
    for (std::size_t i = 0; i < plain.size(); ++i) {
      replies.push_back(contents.empty() ? find_rewritten(plain[i]) : widen(plain[i], contents[i]));
    }
    return replies;
  }

 private:
  /// A template may refuse a part of a chat that it accepts whole.
  [[nodiscard]] std::string render_if_accepted(const Values& messages, bool open_reply) const {
    try {
      return (*render_)(messages, open_reply);
    } catch (const jinja::Refusal&) {
      return {};
    }
  }

  /// All that comes before a reply to `messages`.
  [[nodiscard]] std::string prompt_for(Values messages) const {
    if (shape_->has_header) return messages.empty() ? std::string() : render_if_accepted(messages, true);
    messages.push_back(message("assistant", stand_in_));
    const std::string rendering = render_if_accepted(messages, false);
    return rendering.substr(0, rendering.rfind(stand_in_));
  }

  /// Where the prompt for message `index` would end, if that is before `limit`.
  [[nodiscard]] std::size_t end_of_prompt(std::size_t index, std::size_t limit) const {
    const std::string prompt = prompt_for(first_of(*messages_, index));
    if (prompt.empty()) return limit;
    if (index == 0 || text_.starts_with(prompt)) return std::min(common_prefix(text_, prompt), limit);

    // What lies further back may differ in the whole chat, so the two are compared from the message before.
    Values altered = *messages_;
    altered[index - 1] = with_content(altered[index - 1], stand_in_);
    const std::string whole = render_if_accepted(altered, false);
    const std::string part = prompt_for(first_of(altered, index));
    const std::size_t in_whole = whole.rfind(stand_in_);
    const std::size_t in_part = part.rfind(stand_in_);
    if (in_whole == kNowhere || in_part == kNowhere) return limit;
    const std::string_view rest = std::string_view(whole).substr(in_whole);
    const std::string_view reply = rest.substr(common_prefix(rest, std::string_view(part).substr(in_part)));
    return text_.ends_with(reply) ? std::min(text_.size() - reply.size(), limit) : limit;
  }

  /// How much of the text after a reply's content still belongs to it.
  [[nodiscard]] std::size_t closing_size(std::string_view after) const {
    if (shape_->end_of_turn.empty()) return 0;
    const std::size_t marker = after.substr(0, shape_->gap + shape_->end_of_turn.size()).find(shape_->end_of_turn);
    if (marker != kNowhere) return marker + shape_->end_of_turn.size();
    // Some templates close the last reply with one token and the earlier ones with another.
    const auto other = tokenizer_->find_added_token(after.substr(0, after.find('\n', shape_->gap)));
    return other && other->begin <= shape_->gap ? other->end : 0;
  }

  /// From the end of the prompt where the template prints reasoning or an opening before the content.
  [[nodiscard]] std::size_t begin_of_reply(std::size_t index, std::size_t content) const {
    if (item((*messages_)[index], "reasoning_content").truthy()) return end_of_prompt(index, content);
    return text_.substr(0, content).ends_with(shape_->opening) ? content - shape_->opening.size() : content;
  }

  [[nodiscard]] Span widen(std::size_t index, Span content) const {
    return {.begin = begin_of_reply(index, content.begin),
            .end = content.end + closing_size(text_.substr(content.end))};
  }

  /// The contents of these messages, if the template prints each in its turn and at most trims it; otherwise nothing.
  /// One rendering serves them all, so a long chat does not take the square of its length.
  [[nodiscard]] std::vector<Span> find_unchanged(const std::vector<std::size_t>& indices) const {
    if (indices.empty()) return {};
    Values altered = *messages_;
    for (const std::size_t index : indices) {
      if (!item(altered[index], "content").is_string()) return {};
      altered[index] = with_content(altered[index], fmt::format("{0}{1:09}", stand_in_, index));
    }
    const std::string other = render_if_accepted(altered, false);
    std::string_view rest = other;
    const auto take_shared = [&] {
      const std::string_view shared = rest.substr(0, rest.find(stand_in_));
      rest.remove_prefix(shared.size());
      return shared;
    };
    std::size_t done = take_shared().size();
    if (!text_.starts_with(std::string_view(other).substr(0, done))) return {};

    std::vector<Span> contents;
    for (const std::size_t index : indices) {
      const Value numbered = item(altered[index], "content");
      if (!rest.starts_with(numbered.as_string())) return {};
      rest.remove_prefix(numbered.weight());
      const std::string_view shared = take_shared();
      const Value content = item((*messages_)[index], "content");
      const auto printings = printings_of(content.as_string());
      const auto* printed = std::ranges::find_if(printings, [&](std::string_view each) {
        return text_.substr(done).starts_with(each) && text_.substr(done + each.size()).starts_with(shared);
      });
      if (printed == printings.end()) return {};
      contents.push_back({.begin = done, .end = done + printed->size()});
      done += printed->size() + shared.size();
    }
    return rest.empty() && done == text_.size() ? contents : std::vector<Span>();
  }

  [[nodiscard]] Span find_rewritten(std::size_t index) const {
    Values altered = *messages_;
    altered[index] = with_content(altered[index], stand_in_);
    const std::string other = (*render_)(altered, false);
    const std::size_t at = other.find(stand_in_);
    if (at == kNowhere) return {};
    const std::string_view before = std::string_view(other).substr(0, at);
    const std::string_view after = std::string_view(other).substr(at + stand_in_.size());
    if (after.find(stand_in_) != kNowhere) {
      throw InputError("The chat template prints a reply twice, so it is unclear where the loss belongs.");
    }

    std::size_t begin = common_prefix(text_, before);
    std::size_t end = text_.size() - common_suffix(text_, after);
    // The template left out a message that is empty.
    if (end < begin && text_.size() < before.size() + after.size()) return {};
    // A template may take the reply apart, as with an inline <think> block.
    begin = begin < before.size() ? end_of_prompt(index, begin) : begin_of_reply(index, begin);

    const std::size_t beyond = after.size() - closing_size(after);
    if (beyond <= text_.size()) end = std::max(end, text_.size() - beyond);
    return {.begin = begin, .end = std::max(begin, end)};
  }

  /// A reply that calls tools need not show its content, so it is found by its last call. It ends where a chat that
  /// stopped with it would. Nothing if the template prints no call for it.
  [[nodiscard]] std::optional<Span> find_calls(std::size_t index) const {
    const std::optional<Value> marked = with_marked_call((*messages_)[index], stand_in_);
    if (!marked) return std::nullopt;
    Values altered = *messages_;
    altered[index] = *marked;
    const std::size_t name = (*render_)(altered, false).find(stand_in_);
    if (name > text_.size()) return std::nullopt;

    std::string_view call = text_.substr(name);
    const std::string shorter = render_if_accepted(first_of(altered, index + 1), false);
    const std::size_t in_shorter = shorter.find(stand_in_);
    const std::string& marker = shape_->end_of_turn;
    std::size_t closing = call.find(marker);
    if (in_shorter != kNowhere) {
      call = call.substr(0, common_prefix(call, std::string_view(shorter).substr(in_shorter + stand_in_.size())));
      closing = call.rfind(marker);
    } else if (closing == kNowhere || marker.empty()) {
      throw InputError("It is unclear where the chat template ends a tool call, and so where the loss belongs.");
    }
    const std::size_t size = closing == kNowhere ? trim_right(call).size() : closing + marker.size();
    return Span{.begin = end_of_prompt(index, name), .end = name + size};
  }

  const Render* render_;
  const Values* messages_;
  std::string_view text_;
  const ReplyShape* shape_;
  const Tokenizer* tokenizer_;
  std::string stand_in_;
};

/// The marker is on the first line after a reply: its first added token, or failing that the whole of it.
void learn_end_of_turn(std::string_view after, const Tokenizer& tokenizer, ReplyShape& shape) {
  const std::string_view rest = trim_left(after);
  const std::string_view line = trim_right(rest.substr(0, rest.find('\n')));
  const Span marker = tokenizer.find_added_token(line).value_or(Span{.end = line.size()});
  shape.end_of_turn = line.substr(marker.begin, marker.size());
  shape.gap = after.size() - rest.size() + marker.begin;
}

void learn_opening(const Render& render, const Values& question, std::string_view before, ReplyShape& shape) {
  const std::string prompt = render(question, true);
  shape.has_header = prompt != render(question, false);
  if (!shape.has_header || !before.starts_with(prompt)) return;
  if (const std::string_view opening = before.substr(prompt.size()); !trim_left(opening).empty())
    shape.opening = opening;
}

}  // namespace

std::optional<ReplyShape> learn_reply_shape(const Render& render, std::string_view source, const Tokenizer& tokenizer) {
  const std::string reply = stand_in_for(source);
  Values messages{message("user", "Hello"), message("assistant", reply)};
  std::string text;
  try {
    text = render(messages, false);
  } catch (const jinja::Refusal&) {
    messages.insert(messages.begin(), message("system", "Be brief."));
    text = render(messages, false);
  }
  const std::size_t at = text.rfind(reply);
  if (at == kNowhere) return std::nullopt;
  ReplyShape shape;
  learn_end_of_turn(std::string_view(text).substr(at + reply.size()), tokenizer, shape);
  messages.pop_back();
  learn_opening(render, messages, std::string_view(text).substr(0, at), shape);
  return shape;
}

std::vector<Span> find_replies(const Render& render, const Values& messages, std::string_view text,
                               const ReplyShape& shape, const Tokenizer& tokenizer) {
  return ReplyFinder(render, messages, text, shape, tokenizer).find_all();
}

}  // namespace trainyard::text
