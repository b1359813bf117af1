#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace trainyard {

/// A text file without its byte-order mark, converted from UTF-16 or UTF-32 where the mark says so, with every line
/// ending in \n. It is not yet checked to be UTF-8, so that rows can be judged one by one. Throws FileError.
std::string read_text_file(const std::filesystem::path& path);

/// The offset of the first byte that is not UTF-8.
std::optional<std::size_t> find_invalid_utf8(std::string_view text);

}  // namespace trainyard
