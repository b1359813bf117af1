#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace trainyard {

/// Each call appends the next part of a stream, which may be empty. False, with nothing appended, at the end.
using Blocks = std::function<bool(std::string&)>;

/// A sentence for the user about how one file was read, without the file's name.
using NoticeSink = std::function<void(const std::string&)>;

/// `bytes` as UTF-8 without a byte-order mark, with every line ending in \n. They are read as their mark says, or else
/// as `encoding` does, which is the data.encoding setting, or empty where that does not apply. Reading throws
/// FileError.
Blocks decode_text(const std::filesystem::path& path, Blocks bytes, const std::string& encoding);

/// The same for a whole file whose encoding no setting names.
std::string read_text_file(const std::filesystem::path& path);

/// Throws SettingError unless this is auto or an encoding that the system knows.
void check_encoding(const std::string& encoding);

/// The offset of the first byte that is not UTF-8.
std::optional<std::size_t> find_invalid_utf8(std::string_view text);

/// `offset`, or the start of the next character if it lies inside one.
std::size_t character_start(std::string_view text, std::size_t offset);

/// The text around `offset` in quotes, on one line and in whole characters.
std::string excerpt(std::string_view text, std::size_t offset);

}  // namespace trainyard
