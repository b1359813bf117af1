#include "text/tokenizer/tokenizer_config.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/files.h"
#include "text/unicode.h"

namespace trainyard::text {
namespace {

// Bounds the recursion in copying and serializing JSON.
constexpr int kMaxNesting = 100;

template <typename Document>
bool nests_within(const Document& value, int levels) {
  return !value.is_structured() || (levels > 0 && std::ranges::all_of(value, [&](const Document& inner) {
                                      return nests_within(inner, levels - 1);
                                    }));
}

template <typename Document>
Document checked_object(const fs::path& path, Document object) {
  if (!object.is_object()) throw FileError(path, "Expected a JSON object.");
  if (!nests_within(object, kMaxNesting)) {
    throw FileError(path, fmt::format("This JSON is nested more than {} levels deep.", kMaxNesting));
  }
  return object;
}

/// In tokenizer_config.json, transformers treats an object as a token only if it is tagged with __type.
void tag_token_objects(Json& tokens) {
  for (Json& entry : tokens) {
    if (entry.contains("content")) {
      entry["__type"] = "AddedToken";
    } else if (entry.is_structured()) {
      tag_token_objects(entry);
    }
  }
}

std::set<std::string> named_tokens(const Json& config) {
  std::set<std::string> contents;
  for (const auto& [name, value] : config.items()) {
    if (name.ends_with("_token")) contents.insert(content_of(value).value_or(""));
    if (!name.ends_with("_special_tokens")) continue;
    for (const Json& token : value) contents.insert(content_of(token).value_or(""));
  }
  return contents;
}

}  // namespace

TokenizerJson parse_tokenizer_json(const fs::path& path, const std::string& text) {
  try {
    return checked_object(path, TokenizerJson::parse(text));
  } catch (const TokenizerJson::exception& error) {
    throw FileError(path, fmt::format("This is not valid JSON: {}.", problem_of(error)));
  }
}

Json read_object_if_present(const fs::path& path) {
  return fs::exists(path) ? checked_object(path, read_json(path)) : Json::object();
}

Json read_tokenizer_config(const fs::path& folder) {
  Json config = read_object_if_present(folder / kConfigFile);
  // A config that lists its added tokens supersedes the older files.
  if (!config.contains("added_tokens_decoder")) {
    Json tokens = read_object_if_present(folder / kSpecialTokensFile);
    tag_token_objects(tokens);
    config.update(tokens);
  }
  return config;
}

void read_legacy_added_tokens(const fs::path& folder, Json& config) {
  const fs::path path = folder / "added_tokens.json";
  if (config.contains("added_tokens_decoder") || !fs::exists(path)) return;
  const std::set<std::string> special = named_tokens(config);
  const TokenizerJson ids = parse_tokenizer_json(path, read_file(path));
  TokenizerJson listed = TokenizerJson::object();
  for (const auto& [content, id] : ids.items()) {
    if (!id.is_number_unsigned()) throw FileError(path, fmt::format("The token '{}' has no id.", content));
    listed[id.dump()] = {{"content", content}, {"special", special.contains(content)}};
  }
  config["added_tokens_decoder"] = Json(listed);
}

std::string family_of(const fs::path& folder, const Json& config) {
  std::string name = lower_case(content_of(config.value("tokenizer_class", Json())).value_or(""));
  if (!name.empty() && !name.starts_with("qwen2")) return name;
  const std::string type =
      content_of(read_object_if_present(folder / "config.json").value("model_type", Json())).value_or("");
  // Qwen3.5's folders name Qwen 2's class, and transformers overrides it.
  return name.empty() || type.starts_with("qwen3_5") ? lower_case(type) : name;
}

void add_default_special_tokens(const std::string& family, Json& config) {
  const auto imply = [&](std::initializer_list<const char*> names, const char* content) {
    for (const char* name : names) config.emplace(name, content);
  };
  if (family.starts_with("gpt2")) imply({"bos_token", "eos_token", "unk_token"}, "<|endoftext|>");
  if (family.starts_with("qwen")) imply({"eos_token", "pad_token"}, "<|endoftext|>");
  if (family.starts_with("gemma")) {
    imply({"bos_token"}, "<bos>");
    imply({"eos_token"}, "<eos>");
    imply({"unk_token"}, "<unk>");
    imply({"pad_token"}, "<pad>");
  }
  if (family.starts_with("llama")) {
    imply({"bos_token"}, "<s>");
    imply({"eos_token"}, "</s>");
    imply({"unk_token"}, "<unk>");
  }
}

std::optional<std::string> content_of(const Json& token) {
  const Json& content = token.is_object() && token.contains("content") ? token.at("content") : token;
  if (!content.is_string() || content.get<std::string>().empty()) return std::nullopt;
  return content.get<std::string>();
}

std::map<std::int64_t, Json> listed_tokens(const Json& config) {
  std::map<std::int64_t, Json> by_id;
  const Json listed = config.value("added_tokens_decoder", Json::object());
  for (const auto& [id, token] : listed.items()) by_id[Json::parse(id).get<std::int64_t>()] = token;
  return by_id;
}

void add_config_tokens(const Json& config, TokenizerJson& added) {
  const auto add = [&](const Json& token) {
    TokenizerJson entry =
        token.is_object() ? TokenizerJson(token) : TokenizerJson{{"content", token.get<std::string>()}};
    entry.emplace("special", true);
    added.push_back(std::move(entry));
  };
  for (const auto& entry : listed_tokens(config)) add(entry.second);

  std::set<std::string> known;
  for (const TokenizerJson& token : added) known.insert(token.at("content").get<std::string>());
  const auto add_if_new = [&](const Json& token) {
    if (const auto content = content_of(token); content && known.insert(*content).second) add(token);
  };
  for (const char* name :
       {"bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"}) {
    add_if_new(config.value(name, Json()));
  }
  for (const auto& [name, token] : config.items()) {
    if (name.ends_with("_token")) add_if_new(token);
  }
  for (const char* name : {"extra_special_tokens", "additional_special_tokens"}) {
    for (const Json& token : config.value(name, Json())) add_if_new(token);
  }
}

}  // namespace trainyard::text
