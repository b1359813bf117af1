#include "export/gguf/vocabulary.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <regex>
#include <unordered_map>

#include "base/error.h"
#include "export/gguf/pipeline.h"
#include "text/tokenizer/model.h"
#include "text/unicode.h"

namespace trainyard::gguf {
namespace {

using text::flag;
using text::member;
using text::TokenizerJson;

// The types of tokens.
constexpr std::int32_t kNormal = 1;
constexpr std::int32_t kUnknown = 2;
constexpr std::int32_t kControl = 3;
constexpr std::int32_t kUserDefined = 4;
constexpr std::int32_t kUnused = 5;
constexpr std::int32_t kByte = 6;

/// llama.cpp hides control tokens, but its parser of Gemma 4's replies must see these.
constexpr auto kReplyMarkers = std::to_array<std::string_view>(
    {"<|channel>", "<channel|>", "<|tool_call>", "<tool_call|>", "<|tool_response>", "<tool_response|>", "<|\"|>"});

struct Merge {
  std::string left;
  std::string right;
};

/// Indexed by token id.
struct Tokens {
  std::vector<std::string> texts;
  std::vector<std::int32_t> types;

  [[nodiscard]] bool has(Token id) const { return id < std::ssize(types) && types[id] != kUnused; }
  [[nodiscard]] bool is_added(Token id) const {
    return has(id) && (types[id] == kControl || types[id] == kUserDefined);
  }
};

/// A merge is a pair, or in older files its two parts with a space between.
std::vector<Merge> read_merges(const TokenizerJson& model) {
  std::vector<Merge> merges;
  for (const TokenizerJson& merge : member(model, "merges")) {
    if (merge.is_array()) {
      merges.push_back({merge.at(0).get<std::string>(), merge.at(1).get<std::string>()});
    } else if (const auto line = merge.get<std::string>(); !line.starts_with("#version")) {
      const std::size_t space = line.find(' ');
      merges.push_back({line.substr(0, space), line.substr(space + 1)});
    }
  }
  return merges;
}

std::string with_spaces(const std::string& token) {
  return text::Pattern::literal(text::kMetaspace).replace_all(token, " ");
}

std::int32_t type_in_model(const std::string& text, const Pipeline& pipeline) {
  if (pipeline.is_byte_level) return kNormal;
  if (text.size() == 6 && text.starts_with("<0x") && text.ends_with('>')) return kByte;
  return pipeline.user_defined && pipeline.user_defined->replace_all(text, "").empty() ? kUserDefined : kNormal;
}

/// With Phi-3's name, llama.cpp strips the spaces after every added token but three, and needs those and </s> to exist.
bool strips_like_phi3(const TokenizerJson& added_tokens) {
  int required = 0;
  for (const TokenizerJson& added : added_tokens) {
    const auto content = added.at("content").get<std::string>();
    const bool keeps_spaces = content == "<unk>" || content == "<s>" || content == "<|endoftext|>";
    if (flag(added, "rstrip") == keeps_spaces || flag(added, "lstrip") || flag(added, "single_word")) return false;
    if (keeps_spaces || content == "</s>") ++required;
  }
  return required == 4;
}

/// llama.cpp knows Phi-3's tokenizer by the model's name, so the name must mention it exactly if that is the tokenizer.
std::string name_for_tokenizer(const std::string& name, bool is_phi3) {
  const std::regex mention("(phi)-?3", std::regex::icase);
  if (!is_phi3) return std::regex_replace(name, mention, "$1 3");
  return std::regex_search(name, mention) ? name : name + " (Phi-3)";
}

void set_added_tokens(const TokenizerJson& added_tokens, Tokens& tokens, std::vector<std::string>& notices) {
  const bool strips = strips_like_phi3(added_tokens);
  std::vector<std::string> without_row;
  std::vector<std::string> with_options;
  for (const TokenizerJson& added : added_tokens) {
    const auto id = added.at("id").get<Token>();
    const auto content = added.at("content").get<std::string>();
    if (id >= std::ssize(tokens.texts)) {
      without_row.push_back(content);
      continue;
    }
    const bool is_special = flag(added, "special");
    // Gemma lists its runs of spaces here too. Merges make them, and only a normal token is printed with spaces.
    if (!is_special && tokens.has(id) && content.starts_with(text::kMetaspace)) continue;
    tokens.texts[id] = content;
    tokens.types[id] = is_special && std::ranges::count(kReplyMarkers, content) == 0 ? kControl : kUserDefined;
    if (!strips && (flag(added, "lstrip") || flag(added, "rstrip") || flag(added, "single_word"))) {
      with_options.push_back(content);
    }
  }
  const auto add_notice = [&](const std::vector<std::string>& names, std::string_view what) {
    if (names.empty()) return;
    const std::string others = names.size() > 1 ? fmt::format(" and {} more", names.size() - 1) : "";
    notices.push_back(fmt::format("{} the added token {}{}.", what, names.front(), others));
  };
  add_notice(without_row, "The file omits what has no row in the model's embedding:");
  add_notice(with_options, "llama.cpp ignores the options lstrip, rstrip and single_word of");
}

Tokens list_tokens(const TokenizerJson& description, const Pipeline& pipeline, std::int64_t rows,
                   std::vector<std::string>& notices) {
  // llama.cpp needs a unique token for every embedding row.
  Tokens tokens{.types = std::vector<std::int32_t>(rows, kUnused)};
  for (std::int64_t id = 0; id < rows; ++id) tokens.texts.push_back(fmt::format("[PAD{}]", id));
  const TokenizerJson& model = description.at("model");
  for (const auto& entry : model.at("vocab").items()) {
    const auto id = entry.value().get<Token>();
    if (id >= rows) {
      throw InputError(fmt::format(
          "The tokenizer has more tokens than the model's {} embedding rows, which GGUF cannot store. Use --format hf.",
          rows));
    }
    tokens.types[id] = type_in_model(entry.key(), pipeline);
    // llama.cpp looks for user-defined tokens before it marks the spaces.
    tokens.texts[id] = tokens.types[id] == kUserDefined ? with_spaces(entry.key()) : entry.key();
  }
  set_added_tokens(member(description, "added_tokens"), tokens, notices);
  if (const TokenizerJson& unknown = member(model, "unk_token"); unknown.is_string() && !pipeline.is_byte_level) {
    const auto found = std::ranges::find(tokens.texts, unknown.get<std::string>());
    if (found != tokens.texts.end()) tokens.types[found - tokens.texts.begin()] = kUnknown;
  }
  return tokens;
}

/// llama.cpp merges the highest-scoring pair first, so the scores encode the merge order. Sentencepiece's own scores
/// give the same order, but may not be available.
std::vector<float> scores_of(const Tokens& tokens, const std::vector<Merge>& merges) {
  std::unordered_map<std::string, std::size_t> ranks;
  for (const Merge& merge : merges) ranks.emplace(merge.left + merge.right, ranks.size());
  std::vector<float> scores;
  for (const std::string& text : tokens.texts) {
    const auto found = ranks.find(text);
    scores.push_back(-static_cast<float>(found == ranks.end() ? ranks.size() : found->second));
  }
  return scores;
}

bool merges_build(const std::string& token, const std::unordered_map<std::string, std::size_t>& ranks) {
  std::vector<std::string_view> parts = text::characters(token);
  while (parts.size() > 1) {
    std::optional<std::pair<std::size_t, std::size_t>> best;  // Its rank and its place.
    for (std::size_t i = 0; i + 1 < parts.size(); ++i) {
      const auto found = ranks.find(fmt::format("{} {}", parts[i], parts[i + 1]));
      if (found != ranks.end() && (!best || found->second < best->first)) best = {found->second, i};
    }
    if (!best) return false;
    const auto left = parts.begin() + static_cast<std::ptrdiff_t>(best->second);
    *left = {left->data(), left->size() + (left + 1)->size()};
    parts.erase(left + 1);
  }
  return true;
}

/// ignore_merges matters only for the tokens that the merges cannot build.
void warn_of_unmergeable_tokens(const Tokens& tokens, const std::vector<std::string>& merges,
                                std::vector<std::string>& notices) {
  std::unordered_map<std::string, std::size_t> ranks;
  for (const std::string& merge : merges) ranks.emplace(merge, ranks.size());
  std::int64_t unbuilt = 0;
  for (std::size_t id = 0; id < tokens.texts.size(); ++id) {
    if (tokens.types[id] == kNormal && !merges_build(tokens.texts[id], ranks)) ++unbuilt;
  }
  if (unbuilt > 0) {
    notices.push_back(
        fmt::format("llama.cpp does not follow this tokenizer's ignore_merges, so up to {} of its words get different "
                    "token ids in llama.cpp.",
                    unbuilt));
  }
}

bool adds_space_prefix(SpacePrefix prefix, bool opens_with_added_token, std::vector<std::string>& notices) {
  if (prefix != SpacePrefix::kAtStart) return prefix == SpacePrefix::kAfterEachAddedToken;
  notices.push_back(
      fmt::format("This tokenizer puts a space before a text but not after a special token, and llama.cpp does both or "
                  "neither. The file asks for {}.",
                  opens_with_added_token ? "neither, so chats get the same ids; begin plain text with a space"
                                         : "both, so text gets the same ids up to its first special token"));
  return !opens_with_added_token;
}

/// Returns the special tokens that the tokenizer adds before and after a plain text.
std::pair<std::vector<Token>, std::vector<Token>> affixes_of(const TextFormat& format) {
  const std::vector<Token> bare = format.encode("a", false);
  const std::vector<Token> framed = format.encode("a", true);
  const auto inner = std::ranges::search(framed, bare);
  return {{framed.begin(), inner.begin()}, {inner.end(), framed.end()}};
}

/// Returns the BOS token if llama.cpp will prepend it.
std::optional<Token> set_special_tokens(const TokenizerExport& use, const Tokens& tokens,
                                        std::optional<Token> chat_opening, Header& header,
                                        std::vector<std::string>& notices) {
  const TextFormat& format = use.format;
  const auto [prefix, suffix] = affixes_of(format);
  const Token begin = prefix.empty() ? format.bos_token_id().value_or(format.eos_token_id()) : prefix.front();
  if (prefix.size() > 1 || (!suffix.empty() && suffix != std::vector{format.eos_token_id()})) {
    refuse_tokenizer("the tokens that this one puts around a text");
  }
  // llama.cpp adds these to chats too, whereas transformers leaves chats to the template.
  const bool adds_bos = !prefix.empty() && (!chat_opening || chat_opening == begin);
  const bool adds_eos = !suffix.empty() && !chat_opening;
  if (adds_bos == prefix.empty() || adds_eos == suffix.empty()) {
    notices.emplace_back(
        "This tokenizer puts a token around plain text that the chat template does not use. llama.cpp will not add it, "
        "so that chats get the same token ids as in training.");
  }
  header.set_flag("tokenizer.ggml.add_bos_token", adds_bos);
  header.set_flag("tokenizer.ggml.add_eos_token", adds_eos);

  const auto name = [&](const char* role, std::optional<Token> id) {
    if (id && tokens.has(*id)) header.set_size(fmt::format("tokenizer.ggml.{}_token_id", role), *id);
  };
  name("bos", begin);
  name("eos", format.eos_token_id());
  name("unknown", format.special_token("unk_token"));
  name("padding", format.special_token("pad_token"));
  // GGUF has two more fields for stop tokens. The end of a turn, which the format lists last, comes first.
  std::vector<Token> stops = format.stop_tokens();
  std::ranges::reverse(stops);
  for (const Token stop : use.stop_tokens) {
    if (std::ranges::count(stops, stop) == 0) stops.push_back(stop);
  }
  std::erase(stops, format.eos_token_id());
  if (!stops.empty()) name("eot", stops[0]);
  if (stops.size() > 1) name("eom", stops[1]);
  return adds_bos ? std::optional(begin) : std::nullopt;
}

std::optional<Token> first_token_of_a_chat(const TokenizerExport& use) {
  if (!use.chats) return std::nullopt;
  const std::vector<Token> ids = use.format.encode_prompt(Json::array({{{"role", "user"}, {"content", "a"}}}));
  return ids.empty() ? std::nullopt : std::optional(ids.front());
}

}  // namespace

std::string describe_vocabulary(const TokenizerExport& use, Header& header, std::vector<std::string>& notices) {
  const TokenizerJson description(use.format.tokenizer_json());
  const Pipeline pipeline = match_pipeline(description, notices);
  const Tokens tokens = list_tokens(description, pipeline, use.rows, notices);
  const std::vector<Merge> merges = read_merges(description.at("model"));
  const std::optional<Token> chat_opening = first_token_of_a_chat(use);

  header.set_text("general.name",
                  name_for_tokenizer(use.model_name, strips_like_phi3(member(description, "added_tokens"))));
  header.set_text("tokenizer.ggml.model", pipeline.is_byte_level ? "gpt2" : "llama");
  header.set_text("tokenizer.ggml.pre", pipeline.splitter);
  header.set_list("tokenizer.ggml.tokens", tokens.texts);
  header.set_list("tokenizer.ggml.token_type", tokens.types);
  std::vector<std::string> lines;
  lines.reserve(merges.size());
  for (const Merge& merge : merges) lines.push_back(merge.left + " " + merge.right);
  if (pipeline.is_byte_level) {
    header.set_list("tokenizer.ggml.merges", lines);
    if (pipeline.ignores_merges != flag(description.at("model"), "ignore_merges")) {
      warn_of_unmergeable_tokens(tokens, lines, notices);
    }
  } else {
    header.set_list("tokenizer.ggml.scores", scores_of(tokens, merges));
    // Ollama tokenizes for Gemma 4 by the merges, whatever the pipeline's name.
    if (pipeline.space_prefix == SpacePrefix::kNever) header.set_list("tokenizer.ggml.merges", lines);
    const bool opens_with_added_token = chat_opening && tokens.is_added(*chat_opening);
    header.set_flag("tokenizer.ggml.add_space_prefix",
                    adds_space_prefix(pipeline.space_prefix, opens_with_added_token, notices));
  }
  const std::optional<Token> first = set_special_tokens(use, tokens, chat_opening, header, notices);
  // Readers take a template to mean that every prompt is a chat.
  if (use.chats) header.set_text("tokenizer.chat_template", use.format.chat_template_source());
  return first && tokens.has(*first) ? tokens.texts[*first] : "";
}

}  // namespace trainyard::gguf
