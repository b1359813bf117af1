#include "text/chat/chat_samples.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <ranges>
#include <utility>

#include "base/encoding.h"
#include "base/error.h"
#include "text/token_escaping.h"
#include "text/tokenizer/tokenizer.h"
#include "text/unicode.h"

namespace trainyard::text {
namespace {

using jinja::Value;
using jinja::Values;

constexpr std::size_t kNotFound = std::string::npos;
// Rendering a prompt or a sample for every reply is quadratic in the chat's length, so both are limited.
constexpr std::size_t kFewReplies = 8;
constexpr std::size_t kMaxPrompts = 200;
constexpr std::int64_t kRenderBudget = 10;

std::size_t common_prefix(std::string_view first, std::string_view second) {
  return std::ranges::mismatch(first, second).in1 - first.begin();
}

std::string_view trimmed(std::string_view text) { return trim_right(trim_left(text)); }

/// Qwen 3 starts the last reply with an empty think block, and omits it from earlier replies.
std::string_view without_empty_think_block(std::string_view reply) {
  if (!trim_left(reply).starts_with(kThinkOpen)) return reply;
  const std::string_view rest = trim_left(trim_left(reply).substr(kThinkOpen.size()));
  if (!rest.starts_with(kThinkClose)) return reply;
  return trim_left(rest.substr(kThinkClose.size()), [](char32_t code) { return code == '\n'; });
}

/// A copy of the chat with a numbered sentinel at both ends of each text and before each tool call's name. A sentinel
/// that appears in no rendering reveals content that the template drops.
class Sentinels {
 public:
  Sentinels(std::vector<Turn> turns, const TemplateCapabilities& caps) {
    for (Turn& turn : turns) {
      if (!trimmed(turn.content).empty()) {
        const char* part = turn.calls.empty() ? "text" : "text beside the tool call";
        turn.content = add(turn, part) + turn.content;
        turn.content += add(turn, part);
      }
      for (ToolCall& call : turn.calls) call.name.insert(0, add(turn, "tool call"));
      messages_.push_back(Value::from_json(turn.message(caps)));
    }
  }

  [[nodiscard]] const Values& messages() const { return messages_; }
  [[nodiscard]] bool all_found() const { return missing_.empty(); }

  void find_in(std::string_view rendering) {
    for (std::size_t at = rendering.find(kPlaceholder); at != kNotFound; at = rendering.find(kPlaceholder, at + 1)) {
      const std::string_view digits = rendering.substr(at + kPlaceholder.size(), kDigits);
      std::size_t sentinel = 0;
      if (std::from_chars(digits.data(), digits.data() + digits.size(), sentinel).ec == std::errc())
        missing_.erase(sentinel);
    }
  }

  void require_all_found() const {
    if (missing_.empty()) return;
    const Part& part = missing_.begin()->second;
    throw InputError(
        fmt::format("The {} of message {} ({}) would be lost, because the chat template does not render it. Change the "
                    "row or model.template.",
                    part.name, part.message, part.role));
  }

 private:
  static constexpr std::size_t kDigits = 9;

  struct Part {
    const char* name = nullptr;
    std::size_t message = 0;
    std::string role;
  };

  std::string add(const Turn& turn, const char* part) {
    const std::size_t sentinel = missing_.size();
    missing_[sentinel] = {part, turn.number, turn.role};
    return fmt::format("{}{:0{}}", kPlaceholder, sentinel, kDigits);
  }

  Values messages_;
  std::map<std::size_t, Part> missing_;
};

class SampleBuilder {
 public:
  SampleBuilder(const Render& render, const std::vector<Turn>& turns, const TemplateCapabilities& caps,
                const Tokenizer& tokenizer)
      : render_(&render), turns_(&turns), caps_(&caps), tokenizer_(&tokenizer) {
    for (const Turn& turn : turns) {
      if (turn.is_trained) trained_.push_back(messages_.size());
      messages_.push_back(Value::from_json(turn.message(caps)));
    }
    if (caps.requires_system) question_.push_back(Value::mapping({{"role", "system"}, {"content", "Be brief."}}));
    question_.push_back(Value::mapping({{"role", "user"}, {"content", "Hello"}}));
  }

  std::vector<ChatSample> samples() {
    samples_.push_back({.text = (*render_)(messages_, false)});
    if (trained_.empty()) return std::move(samples_);
    const jinja::WorkBudget budget(samples_.back().text.size(), kRenderBudget);
    // Messages after the last trained reply cannot affect the loss.
    Sentinels sentinels({turns_->begin(), turns_->begin() + static_cast<std::ptrdiff_t>(trained_.back() + 1)}, *caps_);
    last_prompt_ = prompt_of(messages_, trained_.back());
    if (trained_.size() > kFewReplies) find_prompt_ends();
    shared_prefix_ = common_prefix(last_prompt_, samples_.back().text);
    for (const std::size_t index : trained_ | std::views::reverse) add_reply(index, sentinels);
    sentinels.require_all_found();
    return std::move(samples_);
  }

 private:
  static Values first_of(const Values& messages, std::size_t count) {
    return {messages.begin(), messages.begin() + static_cast<std::ptrdiff_t>(count)};
  }

  [[nodiscard]] Values after_question(std::span<const Value> rest) const {
    Values chat = question_;
    chat.insert(chat.end(), rest.begin(), rest.end());
    return chat;
  }

  /// Returns everything that the template renders before the content of a plain reply to `messages`.
  [[nodiscard]] std::string before_reply(Values messages) const {
    messages.push_back(Value::mapping({{"role", "assistant"}, {"content", kPlaceholder}}));
    const std::string text = (*render_)(messages, false);
    return text.substr(0, text.rfind(kPlaceholder));
  }

  /// Returns the prompt of the reply at `index`. A reply at index 0 is special, since templates cannot render an empty
  /// chat.
  [[nodiscard]] std::string prompt_of(const Values& messages, std::size_t index) const {
    return index == 0 ? before_reply({}) : (*render_)(first_of(messages, index), true);
  }

  /// Renders separately what each exchange adds to the prompt. If the parts add up to the last prompt, every prompt is
  /// a prefix of it, and a long chat takes linear time.
  void find_prompt_ends() {
    const std::string opening = question_prompt();
    std::map<std::size_t, std::size_t> ends;
    for (std::size_t index = trained_.front(); index <= trained_.back(); ++index) {
      if (!(*turns_)[index].is_reply()) continue;
      std::string added = ends.empty() ? prompt_of(messages_, index) : "";
      const auto [previous, begin] = ends.empty() ? std::pair<const std::size_t, std::size_t>() : *ends.rbegin();
      if (!ends.empty()) {
        added = try_render(after_question(std::span(messages_).subspan(previous, index - previous)), true);
        if (!added.starts_with(opening)) return;
        added.erase(0, opening.size());
      }
      if (last_prompt_.compare(begin, added.size(), added) != 0) return;
      ends[index] = begin + added.size();
    }
    if (ends.rbegin()->second == last_prompt_.size()) prompt_ends_ = std::move(ends);
  }

  void add_reply(std::size_t index, Sentinels& sentinels) {
    const bool is_known = index == trained_.back() || prompt_ends_.contains(index);
    if (!is_known) count_prompt();
    const std::string own_prompt = is_known ? "" : prompt_of(messages_, index);
    const std::string_view prompt =
        is_known ? std::string_view(last_prompt_).substr(0, index == trained_.back() ? kNotFound : prompt_ends_[index])
                 : own_prompt;
    if (index > 0 && !(*turns_)[index].reasoning.empty() && caps_->thoughts.is_closed_by(prompt)) {
      throw_for_message(index,
                        "has reasoning, but the chat template's arguments turn thinking off. Most templates turn it on "
                        "with model.template_kwargs: {enable_thinking: true}");
    }
    const bool is_prefix = is_known ? prompt.size() <= shared_prefix_ : samples_.back().text.starts_with(prompt);
    if (is_prefix && index + 1 < messages_.size() && join_last_sample(index, prompt.size())) {
      if (index == trained_.back()) sentinels.find_in(try_render(chat_with_sentinels(sentinels), false));
      return;
    }
    if (is_known) count_prompt();
    std::string rendered = index + 1 == messages_.size() ? std::move(samples_.back().text)
                                                         : try_render(first_of(messages_, index + 1), false);
    if (samples_.back().replies.empty()) samples_.pop_back();
    begin_sample(index, prompt, std::move(rendered), sentinels);
    shared_prefix_ = common_prefix(last_prompt_, samples_.back().text);
  }

  [[nodiscard]] Values chat_with_sentinels(const Sentinels& sentinels) const {
    Values chat = messages_;
    std::ranges::copy(sentinels.messages(), chat.begin());
    return chat;
  }

  void count_prompt() {
    if (++prompts_ <= kMaxPrompts) return;
    throw InputError(fmt::format(
        "The chat template renders earlier turns differently as a chat grows, so each reply needs its own prompt. "
        "The limit is then {} replies, and this chat has {}. Split it into shorter chats.",
        kMaxPrompts, trained_.size()));
  }

  /// Adds the reply to the last sample if that sample has it at `begin`, exactly as the model would generate it.
  bool join_last_sample(std::size_t index, std::size_t begin) {
    ChatSample& sample = samples_.back();
    const std::string_view rest = std::string_view(sample.text).substr(begin);
    const std::string alone = try_render(after_question({&messages_[index], 1}), false);
    if (!alone.starts_with(question_prompt())) return false;
    std::string_view reply = through_end_of_turn(std::string_view(alone).substr(question_prompt().size()));
    if (!rest.starts_with(reply)) reply = without_empty_think_block(reply);
    if (reply.empty() || !rest.starts_with(reply) || !has_reasoning(reply, index)) return false;
    if (!sample.replies.empty() && !is_token_boundary(sample.text, begin)) return false;
    sample.replies.push_back({.begin = begin, .end = begin + reply.size()});
    return true;
  }

  /// Starts a new sample for the reply. `rendered` is the rendering of the chat that ends with it.
  void begin_sample(std::size_t index, std::string_view prompt, std::string rendered, Sentinels& sentinels) {
    const std::string_view reply =
        rendered.starts_with(prompt) ? through_end_of_turn(std::string_view(rendered).substr(prompt.size())) : "";
    if (!reply.empty() && has_reasoning(reply, index)) {
      const Span span{.begin = prompt.size(), .end = prompt.size() + reply.size()};
      samples_.push_back({.text = std::move(rendered), .replies = {span}});
      if (!sentinels.all_found()) sentinels.find_in(try_render(first_of(sentinels.messages(), index + 1), false));
      return;
    }
    std::string text = std::string(prompt) + reply_after(prompt, index);
    const Span span{.begin = prompt.size(), .end = text.size()};
    samples_.push_back({.text = std::move(text), .replies = {span}});
    if (index > 0) sentinels.find_in(try_render(first_of(sentinels.messages(), index), true));
    sentinels.find_in(try_render(after_question({&sentinels.messages()[index], 1}), false));
  }

  /// For a template that does not render this reply after its prompt: renders it as the reply to a short question, and
  /// restores its reasoning.
  [[nodiscard]] std::string reply_after(std::string_view prompt, std::size_t index) {
    Turn bare = (*turns_)[index];
    const std::string reasoning = std::exchange(bare.reasoning, "");
    bare.think_block.clear();
    const Value message = Value::from_json(bare.message(*caps_));
    const std::string alone = (*render_)(after_question({&message, 1}), false);
    const std::string before = before_reply(question_);
    const bool follows_prompt = before.starts_with(question_prompt()) && alone.starts_with(question_prompt());
    std::size_t begin = common_prefix(alone, before);
    const bool is_thinking = caps_->thoughts.is_opened_by(prompt);
    if (follows_prompt && !is_thinking) begin = question_prompt().size();
    const std::string_view body = std::string_view(alone).substr(begin);
    std::string reply(through_end_of_turn(body).empty() ? std::string(trim_right(body)) + caps_->end_of_turn
                                                        : through_end_of_turn(body));

    if (is_thinking) {
      if (trim_left(reply).starts_with(kThinkOpen))
        throw_for_message(index, "opens a think block and does not close it");
      const std::string block = caps_->thoughts.block(reasoning).substr(trim_right(caps_->thoughts.opening).size());
      return block.substr(prompt.ends_with('\n') ? 1 : 0) + reply;
    }
    if (reasoning.empty()) return reply;
    return caps_->thoughts.block(reasoning) + std::string(without_empty_think_block(reply));
  }

  [[noreturn]] void throw_for_message(std::size_t index, std::string_view problem) const {
    throw InputError(fmt::format("Message {} {}.", (*turns_)[index].number, problem));
  }

  /// Returns a chat's last reply up to and including its end-of-turn marker, or nothing if it has no marker.
  [[nodiscard]] std::string_view through_end_of_turn(std::string_view rest) const {
    const std::size_t marker = find_last_unescaped(rest, caps_->end_of_turn);
    if (marker != kNotFound) {
      // Phi's template ends a chat with EOS, which may repeat the end-of-turn marker.
      const std::string_view before = trim_right(rest.substr(0, marker));
      const bool is_doubled = before.ends_with(caps_->end_of_turn) && caps_->end_of_turn == caps_->eos_token;
      return is_doubled ? before : rest.substr(0, marker + caps_->end_of_turn.size());
    }
    // Some templates end a tool call with a different special token.
    const auto closes = [&](const std::string& token) { return trim_right(rest).ends_with(token); };
    const bool is_closed =
        std::ranges::any_of(caps_->all_delimiters, closes) && std::ranges::none_of(caps_->turn_delimiters, closes);
    return is_closed ? trim_right(rest) : "";
  }

  [[nodiscard]] bool has_reasoning(std::string_view reply, std::size_t index) const {
    const Turn& turn = (*turns_)[index];
    const std::string_view reasoning = trimmed(turn.reasoning);
    // The size check matters because the answer itself may repeat a short reasoning.
    return reasoning.empty() ||
           (reply.find(reasoning) != kNotFound &&
            reply.size() >= reasoning.size() + trimmed(turn.content).size() + caps_->end_of_turn.size());
  }

  /// Whether `offset` is a token boundary, so that splitting there changes no token. Later prompts are tokenized
  /// unsplit.
  [[nodiscard]] bool is_token_boundary(std::string_view text, std::size_t offset) const {
    constexpr std::size_t kContextBytes = 32;
    const std::size_t begin = character_start(text, offset - std::min(offset, kContextBytes));
    const std::string_view around = text.substr(begin, character_start(text, offset + kContextBytes) - begin);
    const Span reply{.begin = offset - begin, .end = around.size()};
    LabelledTokens unsplit;
    LabelledTokens cut;
    tokenizer_->encode(around, {}, unsplit, true);
    tokenizer_->encode(around, {&reply, 1}, cut, true);
    return unsplit.input_ids == cut.input_ids;
  }

  const std::string& question_prompt() {
    if (!question_prompt_) question_prompt_ = (*render_)(question_, true);
    return *question_prompt_;
  }

  /// Returns an empty string if the template raises an exception for this part of an otherwise valid chat.
  [[nodiscard]] std::string try_render(const Values& messages, bool add_generation_prompt) const {
    try {
      return (*render_)(messages, add_generation_prompt);
    } catch (const jinja::RaisedException&) {
      return {};
    }
  }

  const Render* render_;
  const std::vector<Turn>* turns_;
  const TemplateCapabilities* caps_;
  const Tokenizer* tokenizer_;
  Values messages_;
  std::vector<std::size_t> trained_;
  /// A minimal chat to put before a reply, to see how the template renders that reply on its own.
  Values question_;
  std::optional<std::string> question_prompt_;
  std::string last_prompt_;
  /// The prompt length for each reply whose prompt is a prefix of the last prompt.
  std::map<std::size_t, std::size_t> prompt_ends_;
  std::size_t shared_prefix_ = 0;  ///< The length of the common prefix of the last prompt and the last sample.
  std::size_t prompts_ = 0;
  std::vector<ChatSample> samples_;
};

}  // namespace

std::vector<ChatSample> chat_samples(const Render& render, const std::vector<Turn>& turns,
                                     const TemplateCapabilities& caps, const Tokenizer& tokenizer) {
  return SampleBuilder(render, turns, caps, tokenizer).samples();
}

}  // namespace trainyard::text
