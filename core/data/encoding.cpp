#include "data/encoding.h"

#include <fmt/format.h>
#include <iconv.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#include "base/error.h"
#include "base/files.h"

namespace trainyard {
namespace {

using std::string_view_literals::operator""sv;

struct Signature {
  std::string_view bytes;
  const char* name;
};

constexpr std::string_view kUtf8Mark = "\xEF\xBB\xBF";
// UTF-32LE comes first because its mark begins with UTF-16LE's.
constexpr std::array kWideMarks = {Signature{"\xFF\xFE\0\0"sv, "UTF-32LE"}, Signature{"\0\0\xFE\xFF"sv, "UTF-32BE"},
                                   Signature{"\xFF\xFE", "UTF-16LE"}, Signature{"\xFE\xFF", "UTF-16BE"}};
constexpr std::array kBinaryFormats = {Signature{"\x1F\x8B", "gzip"}, Signature{"\x28\xB5\x2F\xFD", "zstd"},
                                       Signature{"PK\x03\x04", "zip"}, Signature{"PAR1\x15", "Parquet"}};

std::string convert_to_utf8(const fs::path& path, std::string bytes, const char* encoding) {
  iconv_t converter = ::iconv_open("UTF-8", encoding);
  if (std::bit_cast<std::intptr_t>(converter) == -1) {
    throw FileError(path, fmt::format("This system cannot read {}. Save the file as UTF-8.", encoding));
  }
  std::string text(bytes.size() / 2 * 3, '\0');
  char* input = bytes.data();
  char* output = text.data();
  std::size_t input_left = bytes.size();
  std::size_t output_left = text.size();
  ::iconv(converter, &input, &input_left, &output, &output_left);
  ::iconv_close(converter);
  text.resize(text.size() - output_left);
  if (input_left > 0) {
    throw FileError(path, 1 + std::ranges::count(text, '\n'),
                    fmt::format("This is not valid {}. Save the file as UTF-8.", encoding));
  }
  return text;
}

void refuse_binary(const fs::path& path, std::string_view bytes) {
  for (const Signature& format : kBinaryFormats) {
    if (!bytes.starts_with(format.bytes)) continue;
    throw FileError(path, fmt::format("Despite its name, this is a {} file. Unpack or convert it.", format.name));
  }
  if (bytes.starts_with("version https://git-lfs")) {
    throw FileError(path, "This is a Git LFS pointer, not the data. Run `git lfs pull` in its folder.");
  }
  constexpr std::size_t kSampleBytes = 256;
  if (bytes.substr(0, kSampleBytes).find('\0') != std::string_view::npos) {
    throw FileError(path, "This is binary, or UTF-16 without a byte-order mark. Save the file as UTF-8.");
  }
}

void unify_line_endings(std::string& text) {
  std::size_t kept = text.find('\r');
  if (kept == std::string::npos) return;
  for (std::size_t at = kept; at < text.size(); ++at) {
    if (text[at] != '\r') {
      text[kept++] = text[at];
    } else if (text[at + 1] != '\n') {
      text[kept++] = '\n';
    }
  }
  text.resize(kept);
}

}  // namespace

std::string read_text_file(const fs::path& path) {
  std::string text = read_file(path);
  const auto* wide =
      std::ranges::find_if(kWideMarks, [&](const Signature& mark) { return text.starts_with(mark.bytes); });
  if (wide != kWideMarks.end()) text = convert_to_utf8(path, std::move(text), wide->name);
  while (text.starts_with(kUtf8Mark)) text.erase(0, kUtf8Mark.size());
  refuse_binary(path, text);
  unify_line_endings(text);
  return text;
}

std::optional<std::size_t> find_invalid_utf8(std::string_view text) {
  for (std::size_t at = 0; at < text.size();) {
    std::array<utf8proc_uint8_t, 4> bytes{static_cast<utf8proc_uint8_t>(text[at])};
    utf8proc_ssize_t width = 1;
    if (bytes[0] >= 0x80) {
      std::ranges::copy(text.substr(at, bytes.size()), bytes.begin());
      utf8proc_int32_t character = 0;
      width = utf8proc_iterate(bytes.data(), bytes.size(), &character);
    }
    if (width < 0) return at;
    at += width;
  }
  return std::nullopt;
}

}  // namespace trainyard
