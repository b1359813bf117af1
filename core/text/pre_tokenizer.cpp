#include "text/pre_tokenizer.h"

#include <cstdint>

#include "text/pattern.h"
#include "text/unicode.h"

namespace trainyard::text {
namespace {

using Step = std::function<void(Piece, std::vector<Piece>&)>;

/// What becomes of a delimiter.
enum class Behavior : std::uint8_t { kRemoved, kIsolated, kMergedWithPrevious, kMergedWithNext, kContiguous };

constexpr std::string_view kGpt2Words = R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

Behavior behavior_of(const Description& step) {
  const std::string name = step.value("behavior", "Isolated");
  if (name == "Removed") return Behavior::kRemoved;
  if (name == "Isolated") return Behavior::kIsolated;
  if (name == "MergedWithPrevious") return Behavior::kMergedWithPrevious;
  if (name == "MergedWithNext") return Behavior::kMergedWithNext;
  if (name == "Contiguous") return Behavior::kContiguous;
  refuse_component("split behavior", name);
}

bool stays_with_previous(Behavior behavior, bool after_delimiter, bool delimiter) {
  if (behavior == Behavior::kMergedWithPrevious) return delimiter && !after_delimiter;
  if (behavior == Behavior::kMergedWithNext) return !delimiter && after_delimiter;
  return behavior == Behavior::kContiguous && delimiter == after_delimiter;
}

std::vector<Span> cut(const std::vector<Span>& matches, std::size_t size, Behavior behavior, bool invert) {
  std::vector<Span> words;
  words.reserve(matches.size() + 1);
  bool after_delimiter = false;
  const auto take = [&](Span span, bool delimiter) {
    if (!words.empty() && stays_with_previous(behavior, after_delimiter, delimiter)) {
      words.back().end = span.end;
    } else if (!delimiter || behavior != Behavior::kRemoved) {
      words.push_back(span);
    }
    after_delimiter = delimiter;
  };
  std::size_t done = 0;
  for (const Span match : matches) {
    if (match.begin > done) take({.begin = done, .end = match.begin}, invert);
    take(match, !invert);
    done = match.end;
  }
  if (done < size) take({.begin = done, .end = size}, invert);
  return words;
}

Step split_on(const Pattern& pattern, Behavior behavior, bool invert = false) {
  return [=](const Piece& piece, std::vector<Piece>& words) {
    for (const Span word : cut(pattern.find_all(piece.text), piece.text.size(), behavior, invert)) {
      if (word.size() > 0) words.push_back(piece.slice(word));
    }
  };
}

Step rewrite(const std::function<void(Piece&)>& change) {
  return [change](Piece piece, std::vector<Piece>& words) {
    change(piece);
    words.push_back(std::move(piece));
  };
}

std::vector<Step> byte_level(const Description& step) {
  std::vector<Step> steps;
  if (flag(step, "add_prefix_space", true)) {
    steps.push_back(rewrite([](Piece& piece) {
      if (!piece.text.starts_with(' ')) piece.prepend(" ");
    }));
  }
  if (flag(step, "use_regex", true)) steps.push_back(split_on(Pattern::regex(kGpt2Words), Behavior::kIsolated));
  steps.push_back(rewrite([](Piece& piece) {
    piece.respell([](char byte) -> const std::string& { return byte_spelling(static_cast<unsigned char>(byte)); });
  }));
  return steps;
}

std::vector<Step> metaspace(const Description& step) {
  const auto space = step.at("replacement").get<std::string>();
  std::vector<Step> steps{rewrite([space, scheme = prepend_scheme(step)](Piece& piece) {
    piece.respell([&](char byte) { return byte == ' ' ? space : std::string(1, byte); });
    const bool wanted = scheme == "always" || (scheme == "first" && piece.opens_text);
    if (wanted && !piece.text.starts_with(space)) piece.prepend(space);
  })};
  if (flag(step, "split", true)) steps.push_back(split_on(Pattern::literal(space), Behavior::kMergedWithNext));
  return steps;
}

std::vector<Step> make_steps(const std::string& type, const Description& step) {
  if (type == "ByteLevel") return byte_level(step);
  if (type == "Metaspace") return metaspace(step);
  if (type == "Split") return {split_on(Pattern::from(step.at("pattern")), behavior_of(step), flag(step, "invert"))};
  if (type == "Digits") {
    return {split_on(Pattern::regex(flag(step, "individual_digits") ? R"(\p{N})" : R"(\p{N}+)"), Behavior::kIsolated)};
  }
  if (type == "Punctuation") return {split_on(Pattern::regex(R"([\p{P}$+<=>^`|~])"), behavior_of(step))};
  if (type == "Whitespace") return {split_on(Pattern::regex(R"(\w+|[^\w\s]+)"), Behavior::kRemoved, true)};
  if (type == "WhitespaceSplit") return {split_on(Pattern::regex(R"(\s)"), Behavior::kRemoved)};
  refuse_component("pre-tokenizer", type);
}

}  // namespace

std::string prepend_scheme(const Description& metaspace) {
  if (!flag(metaspace, "add_prefix_space", true)) return "never";
  std::string scheme = metaspace.value("prepend_scheme", "always");
  if (scheme != "always" && scheme != "first" && scheme != "never") refuse_component("prepend scheme", scheme);
  return scheme;
}

PreTokenizer::PreTokenizer(const Description& description) {
  for_each_component(description, "pretokenizers", [&](const std::string& type, const Description& component) {
    for (Step& step : make_steps(type, component)) steps_.push_back(std::move(step));
  });
}

std::vector<Piece> PreTokenizer::split(Piece piece) const {
  std::vector<Piece> words;
  words.push_back(std::move(piece));
  for (const Step& step : steps_) {
    std::vector<Piece> finer;
    finer.reserve(words.size());
    for (Piece& word : words) step(std::move(word), finer);
    words = std::move(finer);
  }
  return words;
}

}  // namespace trainyard::text
