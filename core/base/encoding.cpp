#include "base/encoding.h"

#include <fmt/format.h>
#include <iconv.h>
#include <uchardet.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <cstdint>
#include <map>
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

constexpr std::size_t kSampleBytes = 1U << 20U;
constexpr std::size_t kHeadBytes = 256;
constexpr std::string_view kUtf8Mark = "\xEF\xBB\xBF";
// UTF-32LE comes first because its mark begins with UTF-16LE's.
constexpr std::array kMarks = {Signature{"\xFF\xFE\0\0"sv, "UTF-32LE"}, Signature{"\0\0\xFE\xFF"sv, "UTF-32BE"},
                               Signature{"\xFF\xFE", "UTF-16LE"}, Signature{"\xFE\xFF", "UTF-16BE"},
                               Signature{kUtf8Mark, "UTF-8"}};
constexpr std::array kBinaryFormats = {Signature{"PK\x03\x04", "a zip or Excel"}, Signature{"PAR1\x15", "a Parquet"},
                                       Signature{"ARROW1\0"sv, "an Arrow"},       Signature{"\xFD\x37zXZ", "an xz"},
                                       Signature{"\xD0\xCF\x11\xE0", "an Excel"}, Signature{"%PDF-", "a PDF"}};

bool is_ascii(char byte) { return static_cast<unsigned char>(byte) < 0x80; }

std::size_t ascii_length(std::string_view text) { return std::ranges::find_if_not(text, is_ascii) - text.begin(); }

/// Of the character that `text` begins with. Negative if that is not UTF-8.
utf8proc_ssize_t character_width(std::string_view text) {
  utf8proc_int32_t character = 0;
  return utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &character);
}

bool is_mostly_utf8(std::string_view text) {
  std::int64_t balance = 0;
  for (text.remove_prefix(ascii_length(text)); !text.empty(); text.remove_prefix(ascii_length(text))) {
    const utf8proc_ssize_t width = character_width(text);
    balance += width > 0 ? 1 : -1;
    text.remove_prefix(std::max<utf8proc_ssize_t>(width, 1));
  }
  return balance >= 0;
}

/// Empty if the system does not know the encoding.
Converter open_converter(const std::string& encoding) {
  iconv_t converter = ::iconv_open("UTF-8", encoding.c_str());
  return std::bit_cast<std::intptr_t>(converter) == -1 ? nullptr : Converter(converter, ::iconv_close);
}

/// Empty if uchardet cannot tell.
std::string guess_encoding(std::string_view sample) {
  // Windows' forms of these hold more characters, which the rest of the file may use.
  static const std::map<std::string, std::string> kWider = {
      {"ISO-8859-1", "WINDOWS-1252"}, {"ISO-8859-9", "WINDOWS-1254"}, {"SHIFT_JIS", "CP932"}, {"EUC-KR", "CP949"}};
  const std::unique_ptr<uchardet, decltype(&uchardet_delete)> detector(uchardet_new(), uchardet_delete);
  uchardet_handle_data(detector.get(), sample.data(), sample.size());
  uchardet_data_end(detector.get());
  const std::string name = uchardet_get_charset(detector.get());
  // Only Windows has characters at 0x80 to 0x9F.
  if (std::ranges::any_of(sample, [](unsigned char byte) { return byte >= 0x80 && byte < 0xA0; })) {
    if (name == "ISO-8859-2") return "WINDOWS-1250";
    if (name == "ISO-8859-15") return "WINDOWS-1252";
  }
  return kWider.contains(name) ? kWider.at(name) : name;
}

/// Without a mark, UTF-16 shows by the zero byte in each Latin letter, digit and sign.
const char* unmarked_utf16(std::string_view head) {
  std::array<std::size_t, 2> zeros{};
  for (std::size_t at = 0; at < head.size(); ++at) zeros.at(at % 2) += head[at] == '\0' ? 1 : 0;
  const auto [fewer, more] = std::minmax(zeros[0], zeros[1]);
  if (more * 8 < head.size() || more < 2 || fewer * 8 > more) return nullptr;
  return zeros[1] > zeros[0] ? "UTF-16LE" : "UTF-16BE";
}

class Decoder {
 public:
  Decoder(fs::path path, Blocks bytes, std::optional<std::string> setting, NoticeSink notice)
      : path_(std::move(path)), bytes_(std::move(bytes)), setting_(std::move(setting)), notice_(std::move(notice)) {}

  bool operator()(std::string& text) {
    const bool is_first = !std::exchange(has_begun_, true);
    if (is_first) read_head();
    const bool has_more = bytes_(pending_);
    if (!has_more && pending_.empty()) return false;

    // ASCII reads alike in all that is still possible, so the choice waits for the first other byte.
    if (encoding_.empty() && ascii_length(pending_) < pending_.size()) choose_by_content();
    std::string part = converter_ ? convert(has_more) : std::exchange(pending_, {});
    if (is_first) check_head(part);
    unify_line_endings(part);
    line_ += std::ranges::count(part, '\n');
    text += part;
    return true;
  }

 private:
  [[nodiscard]] bool is_named() const { return setting_.value_or("auto") != "auto"; }

  [[nodiscard]] std::string remedy() const {
    return setting_ ? "set data.encoding, or save the file as UTF-8" : "save the file as UTF-8";
  }

  void read_ahead(std::size_t size) {
    while (pending_.size() < size && bytes_(pending_)) continue;
  }

  void read_head() {
    read_ahead(kHeadBytes);
    for (const Signature& format : kBinaryFormats) {
      if (!pending_.starts_with(format.bytes)) continue;
      throw FileError(path_, fmt::format("Despite its name, this is {} file. Rename or convert it.", format.name));
    }
    const auto* mark =
        std::ranges::find_if(kMarks, [&](const Signature& one) { return pending_.starts_with(one.bytes); });
    const std::string_view head = std::string_view(pending_).substr(0, kHeadBytes);
    if (mark != kMarks.end()) {
      use(mark->name);
    } else if (const char* wide = unmarked_utf16(head)) {
      use(wide);
    } else if (is_named() && head.find('\0') != std::string_view::npos) {
      use(*setting_);
    }
  }

  void check_head(std::string& text) const {
    while (text.starts_with(kUtf8Mark)) text.erase(0, kUtf8Mark.size());
    if (text.starts_with("version https://git-lfs")) {
      throw FileError(path_, "This is a Git LFS pointer, not the data. Run `git lfs pull` in its folder.");
    }
    // A single one is damage, which its row reports.
    if (std::ranges::count(std::string_view(text).substr(0, kHeadBytes), '\0') > 1) {
      throw FileError(path_, fmt::format("This is not text: it has zero bytes. If it is, {}.", remedy()));
    }
  }

  void use(const std::string& encoding) {
    encoding_ = encoding;
    if (encoding == "UTF-8") return;
    converter_ = open_converter(encoding);
    if (!converter_)
      throw FileError(path_, fmt::format("This system cannot read {}. Save the file as UTF-8.", encoding));
  }

  void choose_by_content() {
    const std::size_t first = ascii_length(pending_);
    read_ahead(first + kSampleBytes);
    const bool is_utf8 = is_mostly_utf8(pending_);
    if (is_utf8 || is_named()) {
      use(is_utf8 ? "UTF-8" : *setting_);
      return;
    }
    const std::string guess = guess_encoding(pending_);
    if (guess.empty()) {
      throw FileError(path_, line_after(std::string_view(pending_).substr(0, first)),
                      fmt::format("This is not UTF-8, and its encoding cannot be told: {}.", remedy()));
    }
    use(guess);
    is_guess_untold_ = true;
  }

  [[nodiscard]] std::int64_t line_after(std::string_view text) const {
    std::string lines(text.substr(after_return_ && text.starts_with('\n') ? 1 : 0));
    for (std::size_t at = 0; at < lines.size(); ++at) {
      if (lines[at] == '\r' && lines[at + 1] != '\n') lines[at] = '\n';
    }
    return line_ + std::ranges::count(lines, '\n');
  }

  /// A character that the block ends in the middle of stays pending.
  std::string convert(bool has_more) {
    constexpr std::size_t kMostGrowth = 4;
    std::string text((pending_.size() + 2) * kMostGrowth, '\0');
    char* input = pending_.data();
    char* output = text.data();
    std::size_t input_left = pending_.size();
    std::size_t output_left = text.size();
    ::iconv(converter_.get(), &input, &input_left, &output, &output_left);
    const bool is_invalid = input_left > 0 && (errno == EILSEQ || !has_more);
    text.resize(text.size() - output_left);
    if (is_invalid) {
      throw FileError(path_, line_after(text), fmt::format("This is not valid {}: {}.", encoding_, remedy()));
    }
    pending_.erase(0, pending_.size() - input_left);
    if (std::exchange(is_guess_untold_, false) && notice_) {
      notice_(fmt::format("This is not UTF-8, and was read as {}: {}. If that is wrong, {}.", encoding_,
                          excerpt(text, ascii_length(text)), remedy()));
    }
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
  std::optional<std::string> setting_;  ///< data.encoding, for a file that it applies to.
  NoticeSink notice_;
  std::string pending_;
  std::string encoding_;  ///< Empty while all has been ASCII.
  Converter converter_;
  std::int64_t line_ = 1;
  bool has_begun_ = false;
  bool after_return_ = false;
  bool is_guess_untold_ = false;
};

}  // namespace

Blocks decode_text(const fs::path& path, Blocks bytes, const std::string& encoding, NoticeSink notice) {
  return Decoder(path, std::move(bytes), encoding, std::move(notice));
}

std::string read_text_file(const fs::path& path, const NoticeSink& notice) {
  std::string bytes = read_file(path);
  const auto all_at_once = [&](std::string& block) {
    const bool has_any = !bytes.empty();
    block += std::exchange(bytes, {});
    return has_any;
  };
  Decoder decoder(path, all_at_once, std::nullopt, notice);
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
  constexpr std::size_t kReach = 20;
  const std::size_t begin = character_start(text, offset - std::min(offset, kReach));
  std::string part(text.substr(begin, character_start(text, offset + kReach) - begin));
  std::ranges::replace_if(part, [](unsigned char letter) { return letter < ' '; }, ' ');
  return "'" + part + "'";
}

}  // namespace trainyard
