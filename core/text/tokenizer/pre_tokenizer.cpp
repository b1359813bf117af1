#include "text/tokenizer/pre_tokenizer.h"

#include <cstdint>

#include "text/tokenizer/model.h"
#include "text/tokenizer/pattern.h"
#include "text/tokenizer/word_patterns.h"
#include "text/unicode.h"

namespace trainyard::text {
namespace {

using Step = std::function<void(Words&)>;

/// The tokenizers library's SplitDelimiterBehavior.
enum class Behavior : std::uint8_t { kRemoved, kIsolated, kMergedWithPrevious, kMergedWithNext, kContiguous };

Behavior behavior_of(const TokenizerJson& step) {
  const std::string name = step.value("behavior", "Isolated");
  if (name == "Removed") return Behavior::kRemoved;
  if (name == "Isolated") return Behavior::kIsolated;
  if (name == "MergedWithPrevious") return Behavior::kMergedWithPrevious;
  if (name == "MergedWithNext") return Behavior::kMergedWithNext;
  if (name == "Contiguous") return Behavior::kContiguous;
  throw_unsupported("split behavior", name);
}

bool stays_with_previous(Behavior behavior, bool after_delimiter, bool delimiter) {
  if (behavior == Behavior::kMergedWithPrevious) return delimiter && !after_delimiter;
  if (behavior == Behavior::kMergedWithNext) return !delimiter && after_delimiter;
  return behavior == Behavior::kContiguous && delimiter == after_delimiter;
}

struct Split {
  Pattern pattern;
  Behavior behavior;
  bool invert;

  void cut(std::string_view text, Span whole, std::vector<Span>& words) const {
    const std::size_t first = words.size();
    bool after_delimiter = false;
    const auto take = [&](Span span, bool delimiter) {
      if (words.size() > first && stays_with_previous(behavior, after_delimiter, delimiter)) {
        words.back().end = span.end;
      } else if (!delimiter || behavior != Behavior::kRemoved) {
        words.push_back(span);
      }
      after_delimiter = delimiter;
    };
    std::size_t done = whole.begin;
    pattern.for_each_match(text.substr(whole.begin, whole.size()), [&](Span found) {
      const Span match{.begin = whole.begin + found.begin, .end = whole.begin + found.end};
      if (match.begin > done) take({.begin = done, .end = match.begin}, invert);
      take(match, !invert);
      done = match.end;
    });
    if (done < whole.end) take({.begin = done, .end = whole.end}, invert);
  }

  void operator()(Words& words) const {
    words.next_spans.clear();
    for (const Span whole : words.spans) cut(words.piece.text, whole, words.next_spans);
    std::erase_if(words.next_spans, [](Span word) { return word.size() == 0; });
    words.spans.swap(words.next_spans);
  }
};

Step split_on(const Pattern& pattern, Behavior behavior, bool invert = false) {
  return Split{.pattern = pattern, .behavior = behavior, .invert = invert};
}

/// `change` appends the rewritten word to the buffer.
Step rewrite(const std::function<void(const Piece&, PieceBuffer&)>& change) {
  return [change](Words& words) {
    const Piece first = words.spans.empty() ? Piece() : words.piece.slice(words.spans.front());
    PieceBuffer changed;
    for (Span& word : words.spans) {
      const std::size_t begin = changed.text.size();
      change(words.piece.slice(word), changed);
      word = {.begin = begin, .end = changed.text.size()};
    }
    words.rewritten = std::move(changed);
    words.piece = words.rewritten.view(first);
  };
}

/// The ByteLevel steps, except for the mapping of bytes to characters.
std::vector<Step> byte_level(const TokenizerJson& step) {
  std::vector<Step> steps;
  if (flag(step, "add_prefix_space", true)) {
    steps.push_back(rewrite([](const Piece& word, PieceBuffer& changed) {
      if (!word.continues && !word.text.starts_with(' ')) changed.append(" ", word, 0);
      changed.text += word.text;
      changed.mask += word.mask;
    }));
  }
  if (flag(step, "use_regex", true)) steps.push_back(split_on(Pattern::regex(kGpt2Regex), Behavior::kIsolated));
  return steps;
}

std::vector<Step> metaspace(const TokenizerJson& step) {
  const auto space = step.at("replacement").get<std::string>();
  if (characters(space).size() != 1) throw TokenizerError("Metaspace's replacement must be one character.");
  std::vector<Step> steps{rewrite([space, scheme = prepend_scheme(step)](const Piece& word, PieceBuffer& changed) {
    const bool wanted = (scheme == "always" && !word.continues) || (scheme == "first" && word.starts_text);
    if (wanted && !word.text.starts_with(' ') && !word.text.starts_with(space)) changed.append(space, word, 0);
    changed.append_mapped(
        word, [&](const char& byte) { return byte == ' ' ? std::string_view(space) : std::string_view(&byte, 1); });
  })};
  if (flag(step, "split", true)) steps.push_back(split_on(Pattern::literal(space), Behavior::kMergedWithNext));
  return steps;
}

std::vector<Step> make_steps(const std::string& type, const TokenizerJson& step) {
  if (type == "ByteLevel") return byte_level(step);
  if (type == "Metaspace") return metaspace(step);
  if (type == "Split") return {split_on(Pattern::from(step.at("pattern")), behavior_of(step), flag(step, "invert"))};
  if (type == "Digits") {
    return {split_on(Pattern::regex(flag(step, "individual_digits") ? R"(\p{N})" : R"(\p{N}+)"), Behavior::kIsolated)};
  }
  if (type == "Punctuation") return {split_on(Pattern::regex(R"([\p{P}$+<=>^`|~])"), behavior_of(step))};
  if (type == "Whitespace") return {split_on(Pattern::regex(R"(\w+|[^\w\s]+)"), Behavior::kRemoved, true)};
  if (type == "WhitespaceSplit") return {split_on(Pattern::regex(R"(\s)"), Behavior::kRemoved)};
  throw_unsupported("pre-tokenizer", type);
}

}  // namespace

std::string prepend_scheme(const TokenizerJson& metaspace) {
  if (!flag(metaspace, "add_prefix_space", true)) return "never";
  std::string scheme = metaspace.value("prepend_scheme", "always");
  if (scheme != "always" && scheme != "first" && scheme != "never") throw_unsupported("prepend scheme", scheme);
  return scheme;
}

void append_byte_level(const Piece& word, PieceBuffer& byte_level_text) {
  byte_level_text.append_mapped(word, [](unsigned char byte) { return std::string_view(byte_to_unicode(byte)); });
}

PreTokenizer::PreTokenizer(const TokenizerJson& json, bool split_at_spaces) {
  for_each_component(json, "pretokenizers", [&](const std::string& type, const TokenizerJson& component) {
    if (defers_byte_level_) steps_.push_back(rewrite(append_byte_level));
    defers_byte_level_ = type == "ByteLevel";
    for (Step& step : make_steps(type, component)) steps_.push_back(std::move(step));
  });
  if (split_at_spaces && !defers_byte_level_) {
    steps_.push_back(split_on(Pattern::regex(std::string(kMetaspace) + "+"), Behavior::kMergedWithNext));
  }
}

void PreTokenizer::split(const Piece& piece, Words& words) const {
  words.piece = piece;
  words.spans.assign(piece.text.empty() ? 0 : 1, {.end = piece.text.size()});
  for (const Step& step : steps_) step(words);
}

}  // namespace trainyard::text
