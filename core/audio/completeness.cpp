#include "audio/completeness.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>

#include "base/error.h"

namespace trainyard {
namespace {

/// Returns fewer bytes at the end of the file.
std::string bytes_at(const ByteSource& bytes, std::int64_t offset, std::int64_t count) {
  return offset < bytes.size ? bytes.text(offset, std::min(count, bytes.size - offset)) : "";
}

std::int64_t big_endian(std::string_view digits, int bits = 8) {
  std::int64_t number = 0;
  for (const unsigned char digit : digits) number = (number << bits) + digit;
  return number;
}

[[noreturn]] void throw_truncated(const ByteSource& bytes) {
  throw InputError(fmt::format("The audio is cut off after {} bytes.", bytes.size));
}

struct Mp3Frame {
  std::int64_t bytes = 0;
  std::int64_t side_bytes = 0;  ///< Side information, between the frame header and a Xing header.
};

/// Parses a Layer III frame header. Returns nothing for anything else, or for a free-format frame, which has no size.
std::optional<Mp3Frame> mp3_frame_at(const ByteSource& bytes, std::int64_t offset) {
  constexpr std::array kMpeg1Kilobits = {0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0};
  constexpr std::array kMpeg2Kilobits = {0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0};
  constexpr std::array kMpeg1Rates = {44100, 48000, 32000, 0};
  const std::int64_t header = big_endian(bytes_at(bytes, offset, 4));
  const auto field = [header](int lowest, int bits) { return (header >> lowest) & ((1 << bits) - 1); };
  const std::int64_t version = field(19, 2);  // 3 is MPEG-1, 2 is MPEG-2, and 0 is MPEG-2.5.
  if (field(21, 11) != 0x7FF || version == 1 || field(17, 2) != 1) return std::nullopt;
  const bool is_mpeg1 = version == 3;
  const std::int64_t kilobits = (is_mpeg1 ? kMpeg1Kilobits : kMpeg2Kilobits).at(field(12, 4));
  const std::int64_t rate = kMpeg1Rates.at(field(10, 2)) / (is_mpeg1 ? 1 : (version == 2 ? 2 : 4));
  if (kilobits == 0 || rate == 0) return std::nullopt;
  const bool is_mono = field(6, 2) == 3;
  return Mp3Frame{(is_mpeg1 ? 144'000 : 72'000) * kilobits / rate + field(9, 1),
                  is_mpeg1 ? (is_mono ? 17 : 32) : (is_mono ? 9 : 17)};
}

/// Finds the next frame header that is followed by another. Tags and padding between frames may contain false sync
/// bytes.
std::optional<std::int64_t> find_mp3_frame(const ByteSource& bytes, std::int64_t offset) {
  constexpr std::int64_t kId3Header = 10;
  for (std::string tag; (tag = bytes_at(bytes, offset, kId3Header)).size() == kId3Header && tag.starts_with("ID3");) {
    offset += kId3Header + big_endian(tag.substr(6), 7);
  }
  const std::string ahead = bytes_at(bytes, offset, 1 << 16);
  for (std::size_t at = ahead.find('\xFF'); at != std::string::npos; at = ahead.find('\xFF', at + 1)) {
    const std::int64_t place = offset + static_cast<std::int64_t>(at);
    if (const auto frame = mp3_frame_at(bytes, place); frame && mp3_frame_at(bytes, place + frame->bytes)) return place;
  }
  return std::nullopt;
}

/// Returns 0 if the first frame has no frame count.
std::int64_t declared_mp3_frames(const ByteSource& bytes, std::int64_t first) {
  const std::string xing = bytes_at(bytes, first + 4 + mp3_frame_at(bytes, first)->side_bytes, 12);
  if (xing.size() == 12 && (xing.starts_with("Xing") || xing.starts_with("Info"))) {
    return (xing[7] & 1) != 0 ? big_endian(xing.substr(8)) : 0;
  }
  const std::string vbri = bytes_at(bytes, first + 36, 18);
  return vbri.size() == 18 && vbri.starts_with("VBRI") ? big_endian(vbri.substr(14)) : 0;
}

}  // namespace

void check_ogg_pages(const ByteSource& bytes) {
  constexpr std::int64_t kHeader = 27;
  constexpr int kEndsStream = 4;
  std::map<std::string, std::int64_t> next_page;  // For each open stream, by serial number.
  for (std::int64_t offset = 0;;) {
    const std::string page = bytes_at(bytes, offset, kHeader + 255);
    if (offset > 0 && next_page.empty()) {
      if (!page.starts_with("OggS")) return;
      throw InputError(
          "The audio is several Ogg files joined, of which only the first would be decoded. Re-encode it.");
    }
    if (std::ssize(page) < kHeader) throw_truncated(bytes);
    std::string digits = page.substr(18, 4);
    std::ranges::reverse(digits);
    const auto stream = next_page.try_emplace(page.substr(14, 4), big_endian(digits)).first;
    if (!page.starts_with("OggS") || stream->second++ != big_endian(digits)) {
      throw InputError(fmt::format("The audio is damaged: a part is missing at byte {}.", offset));
    }
    const std::size_t segments = static_cast<unsigned char>(page[kHeader - 1]);
    offset += kHeader + static_cast<std::int64_t>(segments);
    for (const unsigned char size : page.substr(kHeader, segments)) offset += size;
    if (offset > bytes.size) throw_truncated(bytes);
    if ((page[5] & kEndsStream) != 0) next_page.erase(stream);
  }
}

void check_mp3_frames(const ByteSource& bytes) {
  std::optional<std::int64_t> offset = find_mp3_frame(bytes, 0);
  if (!offset) return;
  const std::int64_t declared = declared_mp3_frames(bytes, *offset);
  std::int64_t frames = 0;
  for (; offset; offset = find_mp3_frame(bytes, *offset)) {
    for (std::optional<Mp3Frame> frame; (frame = mp3_frame_at(bytes, *offset)); ++frames) *offset += frame->bytes;
    const bool ends_in_header = bytes.size - *offset < 4 && bytes_at(bytes, *offset, 1) == "\xFF";
    if (*offset > bytes.size || ends_in_header) throw_truncated(bytes);
  }
  // Encoders differ on whether the frame that holds the count is counted.
  if (frames < declared) {
    throw InputError(fmt::format("The audio is cut off after {} of its {} frames.", frames, declared));
  }
}

}  // namespace trainyard
