#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "base/json.h"
#include "text/tokenizer/tokenizer_json.h"

// Reads tokenizer_config.json and the legacy files that go with it.

namespace trainyard::text {

constexpr const char* kConfigFile = "tokenizer_config.json";
constexpr const char* kSpecialTokensFile = "special_tokens_map.json";

/// Parses `text` as a JSON object. `path` is for error messages. Throws FileError.
TokenizerJson parse_tokenizer_json(const std::filesystem::path& path, const std::string& text);

/// Returns an empty object if there is no such file. Throws FileError.
Json read_object_if_present(const std::filesystem::path& path);

/// Reads a folder's tokenizer_config.json, merged with special_tokens_map.json. Throws FileError.
Json read_tokenizer_config(const std::filesystem::path& folder);
/// Merges added_tokens.json into `config`, for a folder without tokenizer.json.
void read_legacy_added_tokens(const std::filesystem::path& folder, Json& config);

/// Returns tokenizer_class, or else model_type, in lower case.
std::string family_of(const std::filesystem::path& folder, const Json& config);
/// Sets the special tokens that transformers defaults to for this family, unless the config has them.
void add_default_special_tokens(const std::string& family, Json& config);

/// Returns the text of a token that is either a string or an object with `content`.
std::optional<std::string> content_of(const Json& token);
/// Returns the entries of "added_tokens_decoder" by id.
std::map<std::int64_t, Json> listed_tokens(const Json& config);
/// Appends the tokens that only the config lists, and applies the config's options to the others.
void add_config_tokens(const Json& config, TokenizerJson& added);

}  // namespace trainyard::text
