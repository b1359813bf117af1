#include "base/encoding.h"

#include <fmt/format.h>
#include <iconv.h>
#include <strings.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <cstdint>
#include <memory>
#include <utility>

#include "base/error.h"
#include "base/files.h"

namespace trainyard {
namespace {

using std::string_view_literals::operator""sv;
using Converter = std::shared_ptr<void>;

struct Signature {
  std::string_view bytes;
  const char* name;
};

constexpr std::size_t kHeadBytes = 256;
constexpr std::string_view kUtf8Bom = "\xEF\xBB\xBF";
// UTF-32LE comes first because its mark begins with UTF-16LE's.
constexpr std::array kByteOrderMarks = {Signature{"\xFF\xFE\0\0"sv, "UTF-32LE"},
                                        Signature{"\0\0\xFE\xFF"sv, "UTF-32BE"}, Signature{"\xFF\xFE", "UTF-16LE"},
                                        Signature{"\xFE\xFF", "UTF-16BE"}, Signature{kUtf8Bom, "UTF-8"}};
constexpr std::array kBinaryFormats = {Signature{"PK\x03\x04", "a zip or Excel"}, Signature{"PAR1\x15", "a Parquet"},
                                       Signature{"ARROW1\0"sv, "an Arrow"},       Signature{"\xFD\x37zXZ", "an xz"},
                                       Signature{"\xD0\xCF\x11\xE0", "an Excel"}, Signature{"%PDF-", "a PDF"}};

bool is_ascii(char byte) { return static_cast<unsigned char>(byte) < 0x80; }

std::size_t ascii_length(std::string_view text) { return std::ranges::find_if_not(text, is_ascii) - text.begin(); }

/// The byte length of the first character of `text`. Negative if it is not valid UTF-8.
utf8proc_ssize_t character_width(std::string_view text) {
  utf8proc_int32_t character = 0;
  return utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &character);
}

/// Returns null if iconv does not know the encoding.
Converter open_converter(const std::string& encoding) {
  // In iconv's strict Shift JIS a backslash is a yen sign. Real files use the Windows variant, CP932.
  const bool is_shift_jis = std::ranges::any_of(std::array{"shift_jis", "shift-jis", "sjis"}, [&](const char* name) {
    return ::strcasecmp(name, encoding.c_str()) == 0;
  });
  iconv_t converter = ::iconv_open("UTF-8", is_shift_jis ? "CP932" : encoding.c_str());
  return std::bit_cast<std::intptr_t>(converter) == -1 ? nullptr : Converter(converter, ::iconv_close);
}

class Decoder {
 public:
  Decoder(fs::path path, Blocks bytes, std::optional<std::string> setting)
      : path_(std::move(path)), bytes_(std::move(bytes)), setting_(std::move(setting)) {}

  bool operator()(std::string& text) {
    const bool is_first = !converter_;
    if (is_first) read_head();
    const bool has_more = bytes_(pending_);
    if (!has_more && pending_.empty()) return false;

    std::string part = convert(has_more);
    if (is_first) check_head(part);
    unify_line_endings(part);
    line_ += std::ranges::count(part, '\n');
    text += part;
    return true;
  }

 private:
  [[nodiscard]] std::string advice() const {
    return setting_ ? "save the file as UTF-8, or name its encoding in data.encoding, such as windows-1252 or gb18030"
                    : "save the file as UTF-8";
  }

  void read_head() {
    while (pending_.size() < kHeadBytes && bytes_(pending_)) continue;
    for (const Signature& format : kBinaryFormats) {
      if (!pending_.starts_with(format.bytes)) continue;
      throw FileError(path_, fmt::format("Despite its name, this is {} file. Rename or convert it.", format.name));
    }
    const auto* mark =
        std::ranges::find_if(kByteOrderMarks, [&](const Signature& one) { return pending_.starts_with(one.bytes); });
    encoding_ = setting_.value_or("auto") == "auto" ? "UTF-8" : *setting_;
    if (mark != kByteOrderMarks.end()) encoding_ = mark->name;
    converter_ = open_converter(encoding_);
    if (!converter_) {
      throw FileError(path_, fmt::format("This system cannot read {}. Save the file as UTF-8.", encoding_));
    }
  }

  void check_head(std::string& text) const {
    while (text.starts_with(kUtf8Bom)) text.erase(0, kUtf8Bom.size());
    if (text.starts_with("version https://git-lfs")) {
      throw FileError(path_, "This is a Git LFS pointer, not the data. Run `git lfs pull` in its folder.");
    }
    // A single zero byte is corruption, which is reported for its row.
    if (std::ranges::count(std::string_view(text).substr(0, kHeadBytes), '\0') > 1) {
      throw FileError(
          path_, 1,
          fmt::format(
              "This has zero bytes, so it is not text, or is UTF-16 with no byte-order mark. If it is text, {}.",
              advice()));
    }
  }

  [[nodiscard]] std::int64_t line_after(std::string_view text) const {
    std::string lines(text.substr(after_return_ && text.starts_with('\n') ? 1 : 0));
    for (std::size_t at = 0; at < lines.size(); ++at) {
      if (lines[at] == '\r' && lines[at + 1] != '\n') lines[at] = '\n';
    }
    return line_ + std::ranges::count(lines, '\n');
  }

  /// A character that is cut off by the end of the block stays in `pending_`.
  std::string convert(bool has_more) {
    constexpr std::size_t kMaxGrowth = 4;
    std::string text((pending_.size() + 2) * kMaxGrowth, '\0');
    char* input = pending_.data();
    char* output = text.data();
    std::size_t input_left = pending_.size();
    std::size_t output_left = text.size();
    ::iconv(converter_.get(), &input, &input_left, &output, &output_left);
    const bool is_invalid = input_left > 0 && (errno == EILSEQ || !has_more);
    text.resize(text.size() - output_left);
    if (is_invalid) {
      throw FileError(path_, line_after(text), fmt::format("This is not valid {}: {}.", encoding_, advice()));
    }
    pending_.erase(0, pending_.size() - input_left);
    return text;
  }

  void unify_line_endings(std::string& text) {
    if (!after_return_ && text.find('\r') == std::string::npos) return;
    std::size_t kept = 0;
    for (const char letter : text) {
      if (letter != '\n' || !after_return_) text[kept++] = letter == '\r' ? '\n' : letter;
      after_return_ = letter == '\r';
    }
    text.resize(kept);
  }

  fs::path path_;
  Blocks bytes_;
  std::optional<std::string> setting_;  ///< data.encoding, if it applies to this file.
  std::string pending_;
  std::string encoding_;
  Converter converter_;
  std::int64_t line_ = 1;
  bool after_return_ = false;
};

}  // namespace

Blocks decode_text(const fs::path& path, Blocks bytes, const std::string& encoding) {
  return Decoder(path, std::move(bytes), encoding.empty() ? std::nullopt : std::optional(encoding));
}

std::string read_text_file(const fs::path& path) {
  std::string bytes = read_file(path);
  const auto single_block = [&](std::string& block) {
    const bool has_any = !bytes.empty();
    block += std::exchange(bytes, {});
    return has_any;
  };
  Decoder decoder(path, single_block, std::nullopt);
  std::string text;
  while (decoder(text)) continue;
  return text;
}

void check_encoding(const std::string& encoding) {
  if (encoding == "auto" || (!encoding.empty() && open_converter(encoding))) return;
  throw SettingError("data.encoding", fmt::format("There is no encoding '{}'. Use auto, or a name that `iconv -l` "
                                                  "lists, such as windows-1252, gb18030 or shift_jis.",
                                                  encoding));
}

std::optional<std::size_t> find_invalid_utf8(std::string_view text) {
  for (std::size_t at = ascii_length(text); at < text.size(); at += ascii_length(text.substr(at))) {
    const utf8proc_ssize_t width = character_width(text.substr(at));
    if (width < 0) return at;
    at += width;
  }
  return std::nullopt;
}

std::size_t character_start(std::string_view text, std::size_t offset) {
  while (offset < text.size() && (static_cast<unsigned char>(text[offset]) >> 6U) == 2) ++offset;
  return std::min(offset, text.size());
}

std::string excerpt(std::string_view text, std::size_t offset) {
  constexpr std::size_t kContextBytes = 20;
  const std::size_t begin = character_start(text, offset - std::min(offset, kContextBytes));
  std::string part(text.substr(begin, character_start(text, offset + kContextBytes) - begin));
  std::ranges::replace_if(part, [](unsigned char letter) { return letter < ' '; }, ' ');
  return "'" + part + "'";
}

}  // namespace trainyard
