#include "text/chat/chat_samples.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <ranges>
#include <utility>

#include "base/encoding.h"
#include "base/error.h"
#include "text/guards.h"
#include "text/tokenizer/tokenizer.h"
#include "text/unicode.h"

namespace trainyard::text {
namespace {

using jinja::Value;
using jinja::Values;

constexpr std::size_t kNowhere = std::string::npos;
// Rendering the prompt of every reply takes the square of a chat's length, and so do samples of their own.
constexpr std::size_t kFewReplies = 8;
constexpr std::size_t kMostPrompts = 200;
constexpr std::int64_t kRenderingsOfChat = 10;

std::size_t common_prefix(std::string_view first, std::string_view second) {
  return std::ranges::mismatch(first, second).in1 - first.begin();
}

std::string_view trimmed(std::string_view text) { return trim_right(trim_left(text)); }

/// Qwen 3 opens the last reply with one, and leaves it out of earlier ones.
std::string_view without_empty_think_block(std::string_view reply) {
  if (!trim_left(reply).starts_with(kThinkOpen)) return reply;
  const std::string_view rest = trim_left(trim_left(reply).substr(kThinkOpen.size()));
  if (!rest.starts_with(kThinkClose)) return reply;
  return trim_left(rest.substr(kThinkClose.size()), [](char32_t code) { return code == '\n'; });
}

/// The turns with a numbered mark at both ends of each text and before each call's name. Those that no rendering shows
/// stand for what the template drops.
class Marks {
 public:
  Marks(std::vector<Turn> turns, const TemplateTraits& traits) {
    for (Turn& turn : turns) {
      if (!trimmed(turn.content).empty()) {
        const char* part = turn.calls.empty() ? "text" : "text beside the tool call";
        turn.content = add(turn, part) + turn.content;
        turn.content += add(turn, part);
      }
      for (Call& call : turn.calls) call.name.insert(0, add(turn, "tool call"));
      messages_.push_back(Value::from_json(turn.message(traits)));
    }
  }

  [[nodiscard]] const Values& messages() const { return messages_; }
  [[nodiscard]] bool are_all_seen() const { return unseen_.empty(); }

  void see(std::string_view rendering) {
    for (std::size_t at = rendering.find(kStandIn); at != kNowhere; at = rendering.find(kStandIn, at + 1)) {
      const std::string_view digits = rendering.substr(at + kStandIn.size(), kDigits);
      std::size_t mark = 0;
      if (std::from_chars(digits.data(), digits.data() + digits.size(), mark).ec == std::errc()) unseen_.erase(mark);
    }
  }

  void require_all_seen() const {
    if (unseen_.empty()) return;
    const Part& part = unseen_.begin()->second;
    throw InputError(fmt::format(
        "The {} of message {} ({}) would be lost, since the chat template leaves it out. Change the row, or "
        "model.template.",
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
    const std::size_t mark = unseen_.size();
    unseen_[mark] = {part, turn.number, turn.role};
    return fmt::format("{}{:0{}}", kStandIn, mark, kDigits);
  }

  Values messages_;
  std::map<std::size_t, Part> unseen_;
};

class Sampler {
 public:
  Sampler(const Render& render, const std::vector<Turn>& turns, const TemplateTraits& traits,
          const Tokenizer& tokenizer)
      : render_(&render), turns_(&turns), traits_(&traits), tokenizer_(&tokenizer) {
    for (const Turn& turn : turns) {
      if (turn.is_trained) trained_.push_back(messages_.size());
      messages_.push_back(Value::from_json(turn.message(traits)));
    }
    if (traits.needs_system) question_.push_back(Value::mapping({{"role", "system"}, {"content", "Be brief."}}));
    question_.push_back(Value::mapping({{"role", "user"}, {"content", "Hello"}}));
  }

  std::vector<ChatSample> samples() {
    samples_.push_back({.text = (*render_)(messages_, false)});
    if (trained_.empty()) return std::move(samples_);
    const jinja::Allowance allowance(samples_.back().text.size(), kRenderingsOfChat);
    // What follows the last trained reply cannot change what is learnt.
    Marks marks({turns_->begin(), turns_->begin() + static_cast<std::ptrdiff_t>(trained_.back() + 1)}, *traits_);
    last_prompt_ = prompt_of(messages_, trained_.back());
    if (trained_.size() > kFewReplies) find_prompt_ends();
    shared_ = common_prefix(last_prompt_, samples_.back().text);
    for (const std::size_t index : trained_ | std::views::reverse) place(index, marks);
    marks.require_all_seen();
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

  /// All that the template prints before the text of a plain reply to `messages`.
  [[nodiscard]] std::string before_reply(Values messages) const {
    messages.push_back(Value::mapping({{"role", "assistant"}, {"content", kStandIn}}));
    const std::string text = (*render_)(messages, false);
    return text.substr(0, text.rfind(kStandIn));
  }

  /// Templates cannot render an empty chat, which is what a greeting would answer.
  [[nodiscard]] std::string prompt_of(const Values& messages, std::size_t index) const {
    return index == 0 ? before_reply({}) : (*render_)(first_of(messages, index), true);
  }

  /// Renders what each exchange adds to a prompt by itself. If those add up to the last prompt, then each prompt is a
  /// prefix of it, and a long chat costs no more than its length.
  void find_prompt_ends() {
    const std::string opening = question_prompt();
    std::map<std::size_t, std::size_t> ends;
    for (std::size_t index = trained_.front(); index <= trained_.back(); ++index) {
      if (!(*turns_)[index].is_reply()) continue;
      std::string added = ends.empty() ? prompt_of(messages_, index) : "";
      const auto [previous, begin] = ends.empty() ? std::pair<const std::size_t, std::size_t>() : *ends.rbegin();
      if (!ends.empty()) {
        added = attempt(after_question(std::span(messages_).subspan(previous, index - previous)), true);
        if (!added.starts_with(opening)) return;
        added.erase(0, opening.size());
      }
      if (last_prompt_.compare(begin, added.size(), added) != 0) return;
      ends[index] = begin + added.size();
    }
    if (ends.rbegin()->second == last_prompt_.size()) prompt_ends_ = std::move(ends);
  }

  void place(std::size_t index, Marks& marks) {
    const bool is_known = index == trained_.back() || prompt_ends_.contains(index);
    if (!is_known) count_prompt();
    const std::string own = is_known ? "" : prompt_of(messages_, index);
    const std::string_view prompt =
        is_known ? std::string_view(last_prompt_).substr(0, index == trained_.back() ? kNowhere : prompt_ends_[index])
                 : own;
    const bool is_prefix = is_known ? prompt.size() <= shared_ : samples_.back().text.starts_with(prompt);
    if (is_prefix && index + 1 < messages_.size() && join_last_sample(index, prompt.size())) {
      if (index == trained_.back()) marks.see(attempt(marked_chat(marks), false));
      return;
    }
    if (is_known) count_prompt();
    std::string whole = index + 1 == messages_.size() ? std::move(samples_.back().text)
                                                      : attempt(first_of(messages_, index + 1), false);
    if (samples_.back().replies.empty()) samples_.pop_back();
    begin_sample(index, prompt, std::move(whole), marks);
    shared_ = common_prefix(last_prompt_, samples_.back().text);
  }

  [[nodiscard]] Values marked_chat(const Marks& marks) const {
    Values chat = messages_;
    std::ranges::copy(marks.messages(), chat.begin());
    return chat;
  }

  void count_prompt() {
    if (++prompts_ <= kMostPrompts) return;
    throw InputError(fmt::format(
        "The chat template prints earlier turns differently as a chat goes on, so each reply needs a prompt of its "
        "own. Such a chat may have {} replies, and this has {}. Split it.",
        kMostPrompts, trained_.size()));
  }

  /// Whether the last sample has this reply at `begin`, as the model would have written it.
  bool join_last_sample(std::size_t index, std::size_t begin) {
    ChatSample& sample = samples_.back();
    const std::string_view rest = std::string_view(sample.text).substr(begin);
    const std::string alone = attempt(after_question({&messages_[index], 1}), false);
    if (!alone.starts_with(question_prompt())) return false;
    std::string_view reply = up_to_end(std::string_view(alone).substr(question_prompt().size()));
    if (!rest.starts_with(reply)) reply = without_empty_think_block(reply);
    if (reply.empty() || !rest.starts_with(reply) || !has_reasoning(reply, index)) return false;
    if (!sample.replies.empty() && !begins_token(sample.text, begin)) return false;
    sample.replies.push_back({.begin = begin, .end = begin + reply.size()});
    return true;
  }

  /// `whole` is the rendering of the chat that ends with this reply.
  void begin_sample(std::size_t index, std::string_view prompt, std::string whole, Marks& marks) {
    const std::string_view reply =
        whole.starts_with(prompt) ? up_to_end(std::string_view(whole).substr(prompt.size())) : "";
    if (!reply.empty() && has_reasoning(reply, index)) {
      const Span span{.begin = prompt.size(), .end = prompt.size() + reply.size()};
      samples_.push_back({.text = std::move(whole), .replies = {span}});
      if (!marks.are_all_seen()) marks.see(attempt(first_of(marks.messages(), index + 1), false));
      return;
    }
    std::string text = std::string(prompt) + reply_after(prompt, index);
    const Span span{.begin = prompt.size(), .end = text.size()};
    samples_.push_back({.text = std::move(text), .replies = {span}});
    if (index > 0) marks.see(attempt(first_of(marks.messages(), index), true));
    marks.see(attempt(after_question({&marks.messages()[index], 1}), false));
  }

  /// For a template that does not print this reply after its prompt: the reply to a short question, with its reasoning
  /// put back.
  [[nodiscard]] std::string reply_after(std::string_view prompt, std::size_t index) {
    Turn bare = (*turns_)[index];
    const std::string reasoning = std::exchange(bare.reasoning, "");
    bare.think_block.clear();
    const Value message = Value::from_json(bare.message(*traits_));
    const std::string alone = (*render_)(after_question({&message, 1}), false);
    const std::string before = before_reply(question_);
    const bool follows_prompt = before.starts_with(question_prompt()) && alone.starts_with(question_prompt());
    std::size_t begin = common_prefix(alone, before);
    const bool is_thinking = trim_right(prompt).ends_with(kThinkOpen);
    if (follows_prompt && !is_thinking) begin = question_prompt().size();
    const std::string_view body = std::string_view(alone).substr(begin);
    std::string reply(up_to_end(body).empty() ? std::string(trim_right(body)) + traits_->end_of_turn : up_to_end(body));

    if (is_thinking) {
      if (trim_left(reply).starts_with(kThinkOpen)) refuse(index, "opens a think block and does not close it");
      const std::string block = think_block_of(reasoning).substr(kThinkOpen.size());
      return block.substr(prompt.ends_with('\n') ? 1 : 0) + reply;
    }
    if (reasoning.empty()) return reply;
    if (trim_right(prompt).ends_with(kThinkClose)) {
      refuse(index, "has reasoning, but the template's arguments turn thinking off");
    }
    return think_block_of(reasoning) + std::string(without_empty_think_block(reply));
  }

  [[noreturn]] void refuse(std::size_t index, std::string_view problem) const {
    throw InputError(fmt::format("Message {} {}.", (*turns_)[index].number, problem));
  }

  /// The text of a chat's last reply through its end-of-turn marker. Empty if it has none.
  [[nodiscard]] std::string_view up_to_end(std::string_view rest) const {
    const std::size_t marker = find_last_unguarded(rest, traits_->end_of_turn);
    if (marker != kNowhere) {
      // Phi's closes a chat with the end token, which may be the marker once more.
      const std::string_view before = trim_right(rest.substr(0, marker));
      const bool is_doubled = before.ends_with(traits_->end_of_turn) && traits_->end_of_turn == traits_->end_token;
      return is_doubled ? before : rest.substr(0, marker + traits_->end_of_turn.size());
    }
    // Some templates close a tool call with a special token of its own.
    const auto closes = [&](const std::string& token) { return trim_right(rest).ends_with(token); };
    const bool is_closed =
        std::ranges::any_of(traits_->all_delimiters, closes) && std::ranges::none_of(traits_->turn_delimiters, closes);
    return is_closed ? trim_right(rest) : "";
  }

  [[nodiscard]] bool has_reasoning(std::string_view reply, std::size_t index) const {
    const Turn& turn = (*turns_)[index];
    const std::string_view reasoning = trimmed(turn.reasoning);
    // The answer alone may repeat a short reasoning.
    return reasoning.empty() ||
           (reply.find(reasoning) != kNowhere &&
            reply.size() >= reasoning.size() + trimmed(turn.content).size() + traits_->end_of_turn.size());
  }

  /// Whether the text has the same tokens when it is cut at `offset`. Later prompts are tokenized with no such cut.
  [[nodiscard]] bool begins_token(std::string_view text, std::size_t offset) const {
    constexpr std::size_t kReach = 32;
    const std::size_t begin = character_start(text, offset - std::min(offset, kReach));
    const std::string_view around = text.substr(begin, character_start(text, offset + kReach) - begin);
    const Span reply{.begin = offset - begin, .end = around.size()};
    LabelledTokens whole;
    LabelledTokens cut;
    tokenizer_->encode(around, {}, whole, true);
    tokenizer_->encode(around, {&reply, 1}, cut, true);
    return whole.input_ids == cut.input_ids;
  }

  const std::string& question_prompt() {
    if (!question_prompt_) question_prompt_ = (*render_)(question_, true);
    return *question_prompt_;
  }

  /// Empty where the template refuses a part of a chat that it accepts whole.
  [[nodiscard]] std::string attempt(const Values& messages, bool as_prompt) const {
    try {
      return (*render_)(messages, as_prompt);
    } catch (const jinja::Refusal&) {
      return {};
    }
  }

  const Render* render_;
  const std::vector<Turn>* turns_;
  const TemplateTraits* traits_;
  const Tokenizer* tokenizer_;
  Values messages_;
  std::vector<std::size_t> trained_;
  /// A short chat for a reply to follow, which shows how the template prints that reply alone.
  Values question_;
  std::optional<std::string> question_prompt_;
  std::string last_prompt_;
  /// By reply, where its prompt is a prefix of the last one.
  std::map<std::size_t, std::size_t> prompt_ends_;
  std::size_t shared_ = 0;  ///< How much of the last prompt the last sample begins with.
  std::size_t prompts_ = 0;
  std::vector<ChatSample> samples_;
};

}  // namespace

std::vector<ChatSample> chat_samples(const Render& render, const std::vector<Turn>& turns, const TemplateTraits& traits,
                                     const Tokenizer& tokenizer) {
  return Sampler(render, turns, traits, tokenizer).samples();
}

}  // namespace trainyard::text
