#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "base/json.h"
#include "text/tokenizer/description.h"

namespace trainyard::text {

constexpr const char* kConfigFile = "tokenizer_config.json";
constexpr const char* kSpecialTokensFile = "special_tokens_map.json";

/// The JSON object in `text`, which is the file at `path`. Throws FileError.
Description parse_description(const std::filesystem::path& path, const std::string& text);

/// A folder's tokenizer_config.json, with special_tokens_map.json folded in. Throws FileError.
Json read_tokenizer_config(const std::filesystem::path& folder);
/// Folds in added_tokens.json, which a folder with no tokenizer.json may have.
void read_older_added_tokens(const std::filesystem::path& folder, Json& config);

/// The tokenizer's class, or else the model's type, in lower case.
std::string family_of(const std::filesystem::path& folder, const Json& config);
/// Names the tokens that transformers assumes for the family where the files name none.
void imply_special_tokens(const std::string& family, Json& config);

/// A token is a string, or an object with its `content` and options.
std::optional<std::string> content_of(const Json& token);
/// "added_tokens_decoder" by id.
std::map<std::int64_t, Json> listed_tokens(const Json& config);
/// Adds the tokens that only the config names, and applies its options to the rest.
void add_config_tokens(const Json& config, Description& added);

}  // namespace trainyard::text
