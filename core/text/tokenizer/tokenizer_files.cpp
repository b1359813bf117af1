#include "text/tokenizer/tokenizer_files.h"

#include <fmt/format.h>

#include "base/error.h"
#include "base/files.h"
#include "text/built_in_templates.h"
#include "text/tokenizer/byte_vocabularies.h"
#include "text/tokenizer/sentencepiece_model.h"
#include "text/tokenizer/tokenizer_config.h"
#include "text/tokenizer/tokenizer_version.h"

namespace trainyard::text {
namespace {

constexpr const char* kTokenizerFile = "tokenizer.json";
constexpr const char* kSentencePieceFile = "tokenizer.model";
constexpr const char* kQwenFile = "qwen.tiktoken";
constexpr const char* kMergesFile = "merges.txt";
constexpr const char* kVocabularyFile = "vocab.json";

fs::path find_vocabulary(const fs::path& folder) {
  for (const char* name : {kTokenizerFile, kSentencePieceFile, kQwenFile, kMergesFile}) {
    if (fs::is_regular_file(folder / name)) return folder / name;
  }
  throw SettingError("model.tokenizer",
                     fmt::format("{} has no tokenizer.json, tokenizer.model, qwen.tiktoken, or vocab.json with "
                                 "merges.txt. Choose a model or folder that has one.",
                                 folder.string()));
}

bool is_set(const Json& config, const char* option) { return config.value(option, Json()) == true; }

WordSplitter word_splitter_of(const fs::path& folder, const std::string& family) {
  if (family.starts_with("gpt2")) return WordSplitter::kGpt2;
  if (family.starts_with("qwen3_5")) return WordSplitter::kQwen35;
  if (family.starts_with("qwen")) return WordSplitter::kQwen;
  throw FileError(
      folder / kConfigFile,
      "vocab.json and merges.txt do not specify a pre-tokenizer. Add the model's tokenizer.json, or "
      "set \"tokenizer_class\" in this file to \"GPT2Tokenizer\" or \"Qwen2Tokenizer\" if it is one of them.");
}

/// A post-processor that puts the named tokens around a text; null if there are none.
TokenizerJson post_processor_json(const Tokenizer& tokenizer, const std::optional<std::string>& begin,
                                  const std::optional<std::string>& end) {
  if (!begin && !end) return {};
  TokenizerJson processor{{"type", "TemplateProcessing"}};
  const auto add_token = [&](const char* form, const std::optional<std::string>& token, int type) {
    if (!token) return;
    processor[form].push_back({{"SpecialToken", {{"id", *token}, {"type_id", type}}}});
    processor["special_tokens"][*token] = {{"id", *token},
                                           {"ids", TokenizerJson::array({tokenizer.id_of(*token)})},
                                           {"tokens", TokenizerJson::array({*token})}};
  };
  const auto add_text = [&](const char* form, const char* name, int type) {
    add_token(form, begin, type);
    processor[form].push_back({{"Sequence", {{"id", name}, {"type_id", type}}}});
    add_token(form, end, type);
  };
  add_text("single", "A", 0);
  add_text("pair", "A", 0);
  add_text("pair", "B", 1);
  return processor;
}

}  // namespace

void TokenizerFiles::build(TokenizerJson& json) {
  try {
    add_config_tokens(config_, json["added_tokens"]);
  } catch (const TokenizerJson::exception& error) {
    throw FileError(folder_, fmt::format("Cannot read the tokenizer's added tokens: {}.", problem_of(error)));
  }
  tokenizer_ = std::make_unique<Tokenizer>(json);
  for (const auto& [name, token] : config_.items()) {
    if (const auto content = content_of(token); content && name.ends_with("_token")) special_tokens_[name] = *content;
  }
  if (!special_tokens_.contains("eos_token")) {
    throw FileError(folder_ / kConfigFile, "The tokenizer has no EOS token. Add an \"eos_token\" to this file.");
  }
}

/// Builds from a converted tokenizer, and moves the config's added tokens and BOS/EOS options into its JSON.
void TokenizerFiles::build_converted(TokenizerJson converted) {
  build(converted);
  const auto wanted = [&](const char* option, const char* name) {
    return is_set(config_, option) ? content_of(config_.value(name, Json())) : std::nullopt;
  };
  converted["post_processor"] =
      post_processor_json(*tokenizer_, wanted("add_bos_token", "bos_token"), wanted("add_eos_token", "eos_token"));
  tokenizer_->add_post_processor(converted["post_processor"]);
  converted["added_tokens"] = tokenizer_->added_tokens_json();
  config_.erase("added_tokens_decoder");
  json_ = converted.dump();
}

void TokenizerFiles::read_vocabulary(const fs::path& file) {
  std::string content = read_file(file);
  const std::string family = file.filename() == kQwenFile ? "qwen" : family_of(folder_, config_);
  if (file.filename() == kTokenizerFile) {
    TokenizerJson json = parse_tokenizer_json(file, content);
    if (is_version_2(json)) {
      for (const auto& [role, token] : member(json, "role_to_token").items()) {
        if (role.ends_with("_token")) config_.emplace(role, token.get<std::string>());
      }
      json = as_version_1(std::move(json));
      content = json.dump();
    }
    add_default_special_tokens(family, config_);
    json_ = std::move(content);
    build(json);
    return;
  }
  // A sentencepiece model defines its own special tokens.
  if (file.filename() != kSentencePieceFile) add_default_special_tokens(family, config_);
  read_legacy_added_tokens(folder_, config_);
  if (file.filename() == kSentencePieceFile) {
    build_converted(convert_sentencepiece(content, config_));
  } else if (file.filename() == kQwenFile) {
    // First-generation Qwen defines its chat format in Python code, not in a template.
    config_.emplace("chat_template", built_in_templates().at("qwen"));
    build_converted(convert_tiktoken(content));
  } else {
    const fs::path vocabulary = folder_ / kVocabularyFile;
    build_converted(convert_vocab_and_merges(parse_tokenizer_json(vocabulary, read_file(vocabulary)), content,
                                             word_splitter_of(folder_, family), is_set(config_, "add_prefix_space")));
  }
}

TokenizerFiles TokenizerFiles::read(const fs::path& folder) {
  const fs::path file = find_vocabulary(folder);
  TokenizerFiles files(folder, read_tokenizer_config(folder));
  try {
    files.read_vocabulary(file);
  } catch (const TokenizerError& error) {
    throw FileError(file, error.what());
  } catch (const TokenizerJson::exception& error) {
    throw FileError(file, fmt::format("This is not a valid tokenizer file: {}.", problem_of(error)));
  }
  if (fs::is_regular_file(folder / kSentencePieceFile)) files.sentencepiece_ = read_file(folder / kSentencePieceFile);
  return files;
}

TokenizerFiles TokenizerFiles::byte_tokenizer() {
  TokenizerFiles files({}, {{"eos_token", "<|endoftext|>"},
                            {"pad_token", "<|endoftext|>"},
                            {"clean_up_tokenization_spaces", false},
                            {"chat_template", built_in_templates().at("chatml")}});
  files.build_converted(byte_tokenizer_json());
  return files;
}

Json TokenizerFiles::to_json() const {
  TokenizerJson json = TokenizerJson::parse(json_);
  json["added_tokens"] = tokenizer_->added_tokens_json();
  return json;
}

void TokenizerFiles::add_to(Hasher& hasher) const {
  hasher.add(json_);
  hasher.add(tokenizer_->added_tokens_json().dump());
  hasher.add(json_line(special_tokens_));
}

void TokenizerFiles::write(const fs::path& folder, const TemplateSources& templates) const {
  Json config = config_;
  for (const char* key : {"chat_template", "auto_map", "add_bos_token", "add_eos_token"}) config.erase(key);
  // This class uses tokenizer.json as written, whereas a model's own class may substitute another pipeline.
  config["tokenizer_class"] = "PreTrainedTokenizerFast";
  config.emplace("model_input_names", Json::array({"input_ids", "attention_mask"}));

  fs::create_directories(folder);
  replace_file(folder / kTokenizerFile, json_);
  replace_file(folder / kConfigFile, json_document(config));
  fs::remove(folder / kSpecialTokensFile);
  // Only this file has the pieces' scores, which other tools' converters read.
  if (sentencepiece_.empty()) {
    fs::remove(folder / kSentencePieceFile);
  } else {
    replace_file(folder / kSentencePieceFile, sentencepiece_);
  }
  write_templates(folder, templates);
}

}  // namespace trainyard::text
