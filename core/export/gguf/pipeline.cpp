#include "export/gguf/pipeline.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>

#include "base/error.h"
#include "text/tokenizer/model.h"
#include "text/tokenizer/pre_tokenizer.h"
#include "text/tokenizer/word_patterns.h"

namespace trainyard::gguf {
namespace {

using text::flag;
using text::kGpt2Regex;
using text::kMetaspace;
using text::kQwen35Regex;
using text::kQwenRegex;
using text::member;
using text::TokenizerJson;

constexpr std::string_view kDigits = R"(\p{N})";
constexpr std::string_view kLlama3Words = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|)"
                                          R"( ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kTekkenWords =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+|)"
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|)"
    R"(\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kO200kWords =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+(?i:'s|'t|'re|'ve|'m|'ll|'d)?|)"
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*(?i:'s|'t|'re|'ve|'m|'ll|'d)?|)"
    R"(\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

struct PreTokenizerType {
  std::string name;
  std::vector<std::string_view> patterns;
  bool ignores_merges = false;
};

const std::vector<PreTokenizerType>& pre_tokenizer_types() {
  static const std::vector<PreTokenizerType> kAll = {
      {"gpt-2", {kGpt2Regex}},       {"smollm", {kDigits, kGpt2Regex}}, {"llama-bpe", {kLlama3Words}, true},
      {"smaug-bpe", {kLlama3Words}}, {"qwen2", {kQwenRegex}},           {"tekken", {kTekkenWords}, true},
      {"qwen35", {kQwen35Regex}},    {"gpt-4o", {kO200kWords}},
  };
  return kAll;
}

std::vector<TokenizerJson> steps_of(const TokenizerJson& description, const char* stage, const char* list_key) {
  std::vector<TokenizerJson> steps;
  text::for_each_component(member(description, stage), list_key,
                           [&](const std::string& /*type*/, const TokenizerJson& step) { steps.push_back(step); });
  return steps;
}

[[noreturn]] void refuse_step(const TokenizerJson& step) { refuse_tokenizer("the step " + step.dump().substr(0, 300)); }

bool isolates_regex(const TokenizerJson& step) {
  return step.at("type") == "Split" && step.at("pattern").contains("Regex") && member(step, "behavior") == "Isolated" &&
         !flag(step, "invert");
}

/// Keeping only the matches equals isolating them if they cover every text, as those of all word patterns here do.
bool keeps_words(const TokenizerJson& step) {
  return step.at("type") == "Split" && member(step, "behavior") == "Removed" && flag(step, "invert") &&
         step.at("pattern").contains("Regex") && step.at("pattern").at("Regex").get<std::string>() != kDigits;
}

void match_byte_level(const std::vector<TokenizerJson>& steps, const TokenizerJson& model, Pipeline& pipeline) {
  std::vector<std::string_view> patterns;
  for (const TokenizerJson& step : steps) {
    if (step.at("type") == "ByteLevel" && !flag(step, "add_prefix_space", true)) {
      if (flag(step, "use_regex", true)) patterns.push_back(kGpt2Regex);
    } else if (step.at("type") == "Digits" && flag(step, "individual_digits")) {
      patterns.push_back(kDigits);
    } else if (isolates_regex(step) || keeps_words(step)) {
      patterns.emplace_back(step.at("pattern").at("Regex").get_ref<const std::string&>());
    } else {
      refuse_step(step);
    }
  }
  const bool ignores_merges = flag(model, "ignore_merges");
  // Without merges, every pre-tokenizer gives the same ids.
  if (member(model, "merges").empty() && !ignores_merges) patterns = {kGpt2Regex};
  const PreTokenizerType* best = nullptr;
  for (const PreTokenizerType& each : pre_tokenizer_types()) {
    if (each.patterns == patterns && (best == nullptr || each.ignores_merges == ignores_merges)) best = &each;
  }
  if (best == nullptr) {
    refuse_tokenizer(patterns.empty() ? "merges across words"
                                      : fmt::format("splitting by {}", fmt::join(patterns, " and ")));
  }
  pipeline.splitter = best->name;
  pipeline.ignores_merges = best->ignores_merges;
}

/// Splitting at spaces matters only if some token spans a space.
bool merges_over_spaces(const TokenizerJson& model) {
  for (const auto& entry : model.at("vocab").items()) {
    if (entry.key().find(kMetaspace, 1) != std::string::npos) return true;
  }
  return false;
}

/// Returns whether the step is the one that marks spaces.
bool match_marking_step(const TokenizerJson& step, const TokenizerJson& model, Pipeline& pipeline) {
  if (isolates_regex(step) && flag(model, "ignore_merges") && !pipeline.user_defined) {
    pipeline.user_defined = text::Pattern::from(step.at("pattern"));
    return false;
  }
  if (step.at("type") != "Metaspace" || step.at("replacement").get<std::string>() != kMetaspace ||
      (flag(step, "split", true) && merges_over_spaces(model))) {
    refuse_step(step);
  }
  const std::string scheme = text::prepend_scheme(step);
  if (scheme != "never") {
    pipeline.space_prefix = scheme == "first" ? SpacePrefix::kAtStart : SpacePrefix::kAfterEachAddedToken;
  }
  return true;
}

/// Returns whether a normalizer replaces spaces with the space mark.
bool match_normalizers(const TokenizerJson& description, Pipeline& pipeline, std::vector<std::string>& notices) {
  // These normalizers leave most text unchanged.
  constexpr auto kMostlyHarmless = std::to_array<std::string_view>({"NFC", "NFKC", "Precompiled", "Replace", "Strip"});
  bool marks_spaces = false;
  std::set<std::string> skipped;
  for (const TokenizerJson& step : steps_of(description, "normalizer", "normalizers")) {
    const auto type = step.at("type").get<std::string>();
    if (!pipeline.is_byte_level && type == "Prepend" && step.at("prepend").get<std::string>() == kMetaspace) {
      pipeline.space_prefix = SpacePrefix::kAfterEachAddedToken;
    } else if (!pipeline.is_byte_level && type == "Replace" && member(step.at("pattern"), "String") == " " &&
               step.at("content").get<std::string>() == kMetaspace) {
      marks_spaces = true;
    } else if (std::ranges::count(kMostlyHarmless, type) > 0) {
      skipped.insert(type);
    } else {
      refuse_step(step);
    }
  }
  if (!skipped.empty()) {
    notices.push_back(
        fmt::format("llama.cpp does not apply this tokenizer's normalizers ({}). Text that they would change gets "
                    "different token ids in llama.cpp.",
                    fmt::join(skipped, ", ")));
  }
  return marks_spaces;
}

}  // namespace

void refuse_tokenizer(const std::string& what) {
  throw InputError(fmt::format(
      "llama.cpp would produce different token ids from this tokenizer, because it lacks {}. Use --format hf.", what));
}

Pipeline match_pipeline(const TokenizerJson& description, std::vector<std::string>& notices) {
  const TokenizerJson& model = description.at("model");
  if (!model.at("vocab").is_object()) refuse_tokenizer("a Unigram model for these architectures");
  for (const char* affix : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (const TokenizerJson& value = member(model, affix); value.is_string() && !value.get<std::string>().empty()) {
      refuse_tokenizer(affix);
    }
  }
  const std::vector<TokenizerJson> steps = steps_of(description, "pre_tokenizer", "pretokenizers");
  Pipeline pipeline{.is_byte_level = std::ranges::any_of(
                        steps, [](const TokenizerJson& step) { return step.at("type") == "ByteLevel"; })};
  bool marks_spaces = match_normalizers(description, pipeline, notices);
  if (pipeline.is_byte_level) {
    match_byte_level(steps, model, pipeline);
    if (pipeline.splitter == "tekken" || pipeline.splitter == "gpt-4o") {
      notices.emplace_back(
          "llama.cpp only approximates this tokenizer's pre-tokenizer. Words with combining marks, as in Hindi or "
          "Thai, or with capitals outside ASCII after their first letter, may get different token ids in llama.cpp.");
    }
    return pipeline;
  }
  for (const TokenizerJson& step : steps) {
    // Gemma splits at spaces after they have all been replaced.
    if (marks_spaces && step.at("type") == "Split" && member(step.at("pattern"), "String") == " " &&
        !flag(step, "invert")) {
      continue;
    }
    marks_spaces = match_marking_step(step, model, pipeline) || marks_spaces;
  }
  if (!marks_spaces || !flag(model, "byte_fallback")) {
    refuse_tokenizer("a BPE that is neither byte-level nor sentencepiece's with byte fallback");
  }
  return pipeline;
}

}  // namespace trainyard::gguf
