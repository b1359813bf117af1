#include "text/tokenizer_files.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/files.h"
#include "text/built_in_templates.h"
#include "text/sentencepiece_model.h"
#include "text/unicode.h"

namespace trainyard::text {
namespace {

constexpr const char* kDescriptionFile = "tokenizer.json";
constexpr const char* kConfigFile = "tokenizer_config.json";
constexpr const char* kSpecialTokensFile = "special_tokens_map.json";
constexpr const char* kTemplateFile = "chat_template.jinja";

Json read_object_if_present(const fs::path& path) {
  if (!fs::exists(path)) return Json::object();
  Json object = read_json(path);
  if (!object.is_object()) throw FileError(path, "Expected a JSON object.");
  return object;
}

/// A token is a string, or an object with its `content` and options.
std::optional<std::string> content_of(const Json& token) {
  const Json& content = token.is_object() && token.contains("content") ? token.at("content") : token;
  if (!content.is_string() || content.get<std::string>().empty()) return std::nullopt;
  return content.get<std::string>();
}

/// The tokens that transformers' class for this tokenizer assumes where the files name none.
Json implied_tokens(const fs::path& folder, const Json& config) {
  Json name = config.value("tokenizer_class", Json());
  if (!name.is_string()) name = read_object_if_present(folder / "config.json").value("model_type", Json());
  const std::string family = lower_case(content_of(name).value_or(""));
  if (family.starts_with("gpt2")) {
    return {{"bos_token", "<|endoftext|>"}, {"eos_token", "<|endoftext|>"}, {"unk_token", "<|endoftext|>"}};
  }
  if (family.starts_with("llama")) return {{"bos_token", "<s>"}, {"eos_token", "</s>"}, {"unk_token", "<unk>"}};
  return Json::object();
}

/// In a config, unlike special_tokens_map.json, transformers takes an object for a token only if it says so.
void tag_token_objects(Json& tokens) {
  for (Json& entry : tokens) {
    if (entry.contains("content")) {
      entry["__type"] = "AddedToken";
    } else if (entry.is_structured()) {
      tag_token_objects(entry);
    }
  }
}

Json read_config(const fs::path& folder) {
  Json config = read_object_if_present(folder / kConfigFile);
  // A config that lists its added tokens supersedes the older file.
  if (!config.contains("added_tokens_decoder")) {
    Json tokens = read_object_if_present(folder / kSpecialTokensFile);
    tag_token_objects(tokens);
    config.update(tokens);
  }
  const Json implied = implied_tokens(folder, config);
  for (const auto& [name, token] : implied.items()) config.emplace(name, Json(token));
  return config;
}

/// Adds the tokens that only the config names, and applies its options to the rest.
void add_config_tokens(const Json& config, Description& added) {
  const auto add = [&](const Json& token) {
    Description entry = token.is_object() ? Description(token) : Description{{"content", token.get<std::string>()}};
    entry.emplace("special", true);
    added.push_back(std::move(entry));
  };
  std::map<std::int64_t, Json> by_id;
  const Json listed = config.value("added_tokens_decoder", Json::object());
  for (const auto& [id, token] : listed.items()) by_id[Json::parse(id).get<std::int64_t>()] = token;
  for (const auto& entry : by_id) add(entry.second);

  std::set<std::string> known;
  for (const Description& token : added) known.insert(token.at("content").get<std::string>());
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

std::string without_tag(const std::string& message) { return message.substr(message.find("] ") + 2); }

Tokenizer build_tokenizer(const fs::path& folder, const std::string& text, const Json& config) {
  const fs::path path = folder / kDescriptionFile;
  Description description;
  try {
    description = Description::parse(text);
  } catch (const Description::exception& error) {
    throw FileError(path, fmt::format("This is not valid JSON: {}.", without_tag(error.what())));
  }
  if (!description.is_object()) throw FileError(path, "Expected a JSON object.");
  try {
    add_config_tokens(config, description["added_tokens"]);
  } catch (const Description::exception& error) {
    throw FileError(folder, fmt::format("Cannot read the tokenizer's added tokens: {}.", without_tag(error.what())));
  }
  try {
    return Tokenizer(description);
  } catch (const DescriptionError& error) {
    throw FileError(path, error.what());
  } catch (const Description::exception& error) {
    throw FileError(path, fmt::format("This does not describe a tokenizer: {}.", without_tag(error.what())));
  }
}

std::string describe_byte_tokenizer() {
  Json vocabulary = Json::object();
  for (int byte = 0; byte < 256; ++byte) vocabulary[byte_spelling(byte)] = byte;
  Json added = Json::array();
  for (const char* content : {"<|endoftext|>", "<|im_start|>", "<|im_end|>"}) {
    added.push_back({{"id", vocabulary.size() + added.size()},
                     {"content", content},
                     {"single_word", false},
                     {"lstrip", false},
                     {"rstrip", false},
                     {"normalized", false},
                     {"special", true}});
  }
  const Json byte_level{
      {"type", "ByteLevel"}, {"add_prefix_space", false}, {"trim_offsets", false}, {"use_regex", false}};
  return json_document({{"version", "1.0"},
                        {"added_tokens", added},
                        {"pre_tokenizer", byte_level},
                        {"decoder", byte_level},
                        {"model", {{"type", "BPE"}, {"vocab", vocabulary}, {"merges", Json::array()}}}});
}

}  // namespace

TokenizerFiles::TokenizerFiles(fs::path folder, std::string description, Json config)
    : folder_(std::move(folder)),
      description_(std::move(description)),
      config_(std::move(config)),
      tokenizer_(build_tokenizer(folder_, description_, config_)) {
  for (const auto& [name, token] : config_.items()) {
    if (const auto content = content_of(token); content && name.ends_with("_token")) special_tokens_[name] = *content;
  }
  if (!special_tokens_.contains("eos_token")) {
    throw FileError(folder_ / kConfigFile, "No token is named to end a text. Add an \"eos_token\" to this file.");
  }
}

TokenizerFiles TokenizerFiles::read(const fs::path& folder) {
  if (!fs::is_regular_file(folder / kDescriptionFile)) {
    throw SettingError("model.tokenizer",
                       fmt::format("{} has no tokenizer.json. Name a model or folder that has one; transformers writes "
                                   "it with AutoTokenizer.from_pretrained(...).save_pretrained(...).",
                                   folder.string()));
  }
  return {folder, read_file(folder / kDescriptionFile), read_config(folder)};
}

TokenizerFiles TokenizerFiles::for_bytes() {
  return {{},
          describe_byte_tokenizer(),
          {{"eos_token", "<|endoftext|>"},
           {"pad_token", "<|endoftext|>"},
           {"clean_up_tokenization_spaces", false},
           {"chat_template", built_in_templates().at("chatml")}}};
}

std::optional<TemplateSource> TokenizerFiles::own_template() const {
  if (const fs::path file = folder_ / kTemplateFile; !folder_.empty() && fs::exists(file)) {
    return TemplateSource{.text = read_file(file), .origin = file.string()};
  }
  const std::string origin = (folder_ / kConfigFile).string();
  Json chosen = config_.value("chat_template", Json());
  if (chosen.is_null() || (chosen.is_string() && !content_of(chosen))) return std::nullopt;
  if (chosen.is_array()) {
    Json found;
    for (const Json& entry : chosen) {
      if (entry.is_object() && entry.value("name", Json()) == "default") found = entry.value("template", Json());
    }
    chosen = found;
  } else if (chosen.is_object()) {
    chosen = chosen.value("default", Json());
  }
  if (!chosen.is_string()) {
    throw SettingError("model.template", fmt::format("{} has no chat template named 'default'. Save the one that you "
                                                     "want as a .jinja file, and name that file.",
                                                     origin));
  }
  return TemplateSource{.text = chosen.get<std::string>(), .origin = origin};
}

Json TokenizerFiles::description() const {
  Description description = Description::parse(description_);
  description["added_tokens"] = tokenizer_.describe_added_tokens();
  return description;
}

std::vector<SentencePiece> TokenizerFiles::sentencepiece_pieces() const {
  const fs::path path = folder_ / "tokenizer.model";
  return folder_.empty() || !fs::exists(path) ? std::vector<SentencePiece>() : read_pieces(read_file(path));
}

void TokenizerFiles::add_to(Hasher& hasher) const {
  hasher.add(description_);
  hasher.add(tokenizer_.describe_added_tokens().dump());
  hasher.add(json_line(special_tokens_));
}

void TokenizerFiles::write(const fs::path& folder, const std::optional<std::string>& chat_template) const {
  Json config = config_;
  for (const char* key : {"chat_template", "auto_map", "add_bos_token", "add_eos_token"}) config.erase(key);
  // This class follows tokenizer.json as written; a model's own class may put its own pipeline in its place.
  config["tokenizer_class"] = "PreTrainedTokenizerFast";
  config.emplace("model_input_names", Json::array({"input_ids", "attention_mask"}));

  fs::create_directories(folder);
  replace_file(folder / kDescriptionFile, description_);
  replace_file(folder / kConfigFile, json_document(config));
  fs::remove(folder / kSpecialTokensFile);
  if (chat_template) {
    replace_file(folder / kTemplateFile, *chat_template);
  } else {
    fs::remove(folder / kTemplateFile);
  }
}

}  // namespace trainyard::text
