#include "text/tokenizer/tokenizer_version.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "text/tokenizer/pattern.h"
#include "text/tokenizer/word_patterns.h"

namespace trainyard::text {
namespace {

constexpr std::array kKnownKeys = {"added_tokens",  "decoder",          "model",          "normalizer",
                                   "padding",       "piece_normalizer", "post_processor", "pre_tokenizer",
                                   "role_to_token", "truncation",       "version"};

/// Version 1.0 supports only Oniguruma syntax, where anchors match at every line and a few constructs differ.
std::string in_oniguruma(const TokenizerJson& regex) {
  static const Pattern kDiffering = Pattern::regex(R"(\$|(?<!\[)\^|\\[hHZ<>]|[0-9,]\}\+|\(\?[a-z-]*[msxU]|--|~~)");
  auto pattern = regex.at("pattern").get<std::string>();
  const auto syntax = regex.at("syntax").get<std::string>();
  if (syntax != "oniguruma" && (syntax != "fancy_regex" || kDiffering.replace_all(pattern, "") != pattern)) {
    throw_unsupported(syntax + " expression", pattern);
  }
  return pattern;
}

void convert_patterns(TokenizerJson& part) {
  if (!part.is_structured()) return;
  if (part.contains("Regex")) {
    part["Regex"] = in_oniguruma(part["Regex"]);
    return;
  }
  for (TokenizerJson& inner : part) convert_patterns(inner);
}

bool is_split(const TokenizerJson& step, const TokenizerJson& pattern, const char* behavior) {
  return member(step, "type") == "Split" && member(step, "pattern") == pattern &&
         step.value("behavior", "Isolated") == behavior && !flag(step, "invert");
}

/// Prepends a Metaspace pre-tokenizer to `steps`. It absorbs the first step if that splits at the metaspace.
void add_metaspace(const TokenizerJson& pieces, TokenizerJson& steps) {
  const TokenizerJson& mark = pieces.at("replacement");
  const bool splits = !steps.empty() && is_split(steps.front(), {{"String", mark}}, "MergedWithNext");
  if (splits) steps.erase(0);
  steps.insert(
      steps.begin(),
      TokenizerJson{
          {"type", "Metaspace"}, {"replacement", mark}, {"prepend_scheme", pieces.at("prepend")}, {"split", splits}});
  const std::string match = pieces.value("whitespace_match", "only_space");
  if (match == "only_space") return;
  if (match != "any_unicode" || !splits || pieces.at("prepend") != "always") {
    throw_unsupported("Metaspace whitespace_match", match);
  }
  steps.insert(steps.begin(), TokenizerJson{{"type", "WhitespaceSplit"}});
}

/// Version 2.0 splits ByteLevel and Metaspace into a piece normalizer, a Split and a model option. This rejoins them.
TokenizerJson joined_pre_tokenizer(const TokenizerJson& json) {
  TokenizerJson steps = TokenizerJson::array();
  for_each_component(member(json, "pre_tokenizer"), "pretokenizers",
                     [&](const std::string& type, const TokenizerJson& step) {
                       if (type == "ByteLevel" || type == "Metaspace") throw_unsupported("pre-tokenizer", type);
                       steps.push_back(step);
                     });
  const TokenizerJson& model = json.at("model");
  const bool is_byte_level = model.at("type") == "BPE" && model.at("byte_level").get<bool>();
  const bool uses_regex =
      is_byte_level && !steps.empty() && is_split(steps.back(), {{"Regex", std::string(kGpt2Regex)}}, "Isolated");
  if (uses_regex) steps.erase(steps.size() - 1);

  const TokenizerJson& pieces = member(json, "piece_normalizer");
  const std::string kind = pieces.is_null() ? "" : pieces.at("type").get<std::string>();
  const bool adds_space = kind == "PrefixSpace" && is_byte_level && steps.empty();
  if (kind == "Metaspace") {
    add_metaspace(pieces, steps);
  } else if (!pieces.is_null() && !adds_space) {
    throw_unsupported("piece normalizer", kind);
  }
  if (is_byte_level) {
    steps.push_back(
        {{"type", "ByteLevel"}, {"add_prefix_space", adds_space}, {"trim_offsets", true}, {"use_regex", uses_regex}});
  }
  for (TokenizerJson& step : steps) {
    if (step.at("type") != "Split") continue;
    step.emplace("behavior", "Isolated");
    step.emplace("invert", false);
  }
  if (steps.size() > 1) return {{"type", "Sequence"}, {"pretokenizers", steps}};
  return steps.empty() ? TokenizerJson() : steps.front();
}

std::string token_text_of(const TokenizerJson& id, const TokenizerJson& json) {
  for (const TokenizerJson& token : member(json, "added_tokens")) {
    if (token.at("id") == id) return token.at("content");
  }
  const TokenizerJson& vocabulary = json.at("model").at("vocab");
  if (vocabulary.is_array()) return vocabulary.at(id.get<std::size_t>()).at(0);
  const auto found = std::ranges::find(vocabulary, id);
  if (found == vocabulary.end()) throw TokenizerError("The post-processor adds a token that is not in the vocabulary.");
  return found.key();
}

/// Version 2.0 lists special tokens by id, and version 1.0 by name.
TokenizerJson named_post_processor(const TokenizerJson& json) {
  const TokenizerJson& given = member(json, "post_processor");
  if (given.is_null()) return given;
  if (given.at("type") != "TemplateProcessing") throw_unsupported("post-processor", given.at("type"));
  TokenizerJson processor{{"type", "TemplateProcessing"}, {"special_tokens", TokenizerJson::object()}};
  for (const char* form : {"single", "pair"}) {
    TokenizerJson& items = processor[form] = TokenizerJson::array();
    for (const TokenizerJson& item : member(given, form)) {
      const int type = item.value("type_id", 0);
      if (item.contains("seq")) {
        items.push_back({{"Sequence", {{"id", item.at("seq")}, {"type_id", type}}}});
        continue;
      }
      for (const TokenizerJson& id : item.at("ids")) {
        const std::string name = token_text_of(id, json);
        items.push_back({{"SpecialToken", {{"id", name}, {"type_id", type}}}});
        processor["special_tokens"][name] = {
            {"id", name}, {"ids", TokenizerJson::array({id})}, {"tokens", TokenizerJson::array({name})}};
      }
    }
  }
  return processor;
}

}  // namespace

bool is_version_2(const TokenizerJson& json) {
  const TokenizerJson& version = member(json, "version");
  if (version.is_null() || version == "1.0") return false;
  if (version == "2.0") return true;
  throw TokenizerError(
      fmt::format("This has version {}, and Trainyard reads \"1.0\" and \"2.0\". Update Trainyard, or "
                  "save the tokenizer with an earlier release of tokenizers.",
                  version.is_structured() ? version.type_name() : version.dump()));
}

TokenizerJson as_version_1(TokenizerJson json) {
  for (const auto& [key, value] : json.items()) {
    if (!value.is_null() && std::ranges::find(kKnownKeys, key) == kKnownKeys.end()) throw_unsupported("part", key);
  }
  for (const char* stage : {"normalizer", "pre_tokenizer", "decoder"}) convert_patterns(json[stage]);
  json["pre_tokenizer"] = joined_pre_tokenizer(json);
  json["post_processor"] = named_post_processor(json);
  json["version"] = "1.0";
  // Padding and truncation are never applied.
  json["padding"] = json["truncation"] = nullptr;
  json.erase("piece_normalizer");
  json.erase("role_to_token");
  json["model"].erase("byte_level");
  for (TokenizerJson& token : json["added_tokens"]) token.erase("control");
  return json;
}

}  // namespace trainyard::text
