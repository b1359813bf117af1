#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

// Decodes users' text files to UTF-8, and has helpers for UTF-8 strings.

namespace trainyard {

/// A stream. Each call appends its next block, which may be empty. Returns false, and appends nothing, at the end.
using Blocks = std::function<bool(std::string&)>;

/// Receives a notice for the user about how one file was read. The notice does not include the file's name.
using NoticeSink = std::function<void(const std::string&)>;

/// Decodes `bytes` to UTF-8 with no byte-order mark and \n line endings. A byte-order mark decides the source encoding;
/// otherwise `encoding` does, which is the data.encoding setting, or empty where that setting does not apply. Reading
/// from the result throws FileError.
Blocks decode_text(const std::filesystem::path& path, Blocks bytes, const std::string& encoding);

/// Reads and decodes a whole file to which data.encoding does not apply.
std::string read_text_file(const std::filesystem::path& path);

/// Throws SettingError unless `encoding` is auto or an encoding that iconv knows.
void check_encoding(const std::string& encoding);

/// Returns the offset of the first byte that is not valid UTF-8, if any.
std::optional<std::size_t> find_invalid_utf8(std::string_view text);

/// Returns `offset`, or the start of the next character if `offset` is inside a character.
std::size_t character_start(std::string_view text, std::size_t offset);

/// Returns the text around `offset` for an error message: quoted, on one line, and cut between characters.
std::string excerpt(std::string_view text, std::size_t offset);

}  // namespace trainyard
