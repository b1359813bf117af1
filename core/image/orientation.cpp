#include "image/orientation.h"

#include <algorithm>
#include <optional>
#include <utility>

namespace trainyard {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kExifMark = "Exif\0\0"sv;

/// Like substr, but returns an empty view past the end.
std::string_view part(std::string_view bytes, std::size_t offset, std::size_t count) {
  return bytes.substr(std::min(offset, bytes.size()), count);
}

std::size_t number_in(std::string_view digits, bool is_big_endian = true) {
  std::size_t number = 0;
  for (std::size_t i = 0; i < digits.size(); ++i) {
    number = number * 256 + static_cast<unsigned char>(digits[is_big_endian ? i : digits.size() - 1 - i]);
  }
  return number;
}

struct Metadata {
  std::string_view exif;
  std::string_view xmp;
};

Metadata jpeg_metadata(std::string_view file) {
  Metadata found;
  // Metadata segments end at the start-of-scan marker.
  for (std::size_t at = 2; at + 4 <= file.size() && file[at] == '\xFF' && file[at + 1] != '\xDA';) {
    if (file[at + 1] == '\xFF') {
      ++at;
      continue;
    }
    const std::size_t length = std::max<std::size_t>(number_in(part(file, at + 2, 2)), 2);
    const std::string_view body = file[at + 1] == '\xE1' ? part(file, at + 4, length - 2) : "";
    if (body.starts_with(kExifMark) && found.exif.empty()) found.exif = body;
    if (body.starts_with("http://ns.adobe.com/xap/1.0/")) found.xmp = body;
    at += 2 + length;
  }
  return found;
}

Metadata png_metadata(std::string_view file) {
  Metadata found;
  for (std::size_t at = 8; at + 8 <= file.size();) {
    const std::size_t length = number_in(part(file, at, 4));
    const std::string_view type = part(file, at + 4, 4);
    const std::string_view body = part(file, at + 8, length);
    if (type == "eXIf") found.exif = body;
    if (type == "iTXt" && body.starts_with("XML:com.adobe.xmp")) found.xmp = body;
    at += 12 + length;
  }
  return found;
}

/// EXIF is a TIFF header, and a table of 12-byte entries: a tag, a type, a count and a value.
std::optional<std::size_t> exif_orientation(std::string_view tiff) {
  constexpr std::size_t kOrientationTag = 0x112;
  constexpr std::size_t kLongType = 4;
  if (tiff.starts_with(kExifMark)) tiff.remove_prefix(kExifMark.size());
  const auto read = [&](std::size_t at, std::size_t count) {
    return number_in(part(tiff, at, count), tiff.starts_with("MM"));
  };
  const std::size_t table = read(4, 4);
  for (std::size_t entry = 0; entry < read(table, 2); ++entry) {
    const std::size_t at = table + 2 + 12 * entry;
    if (read(at, 2) == kOrientationTag) return read(at + 8, read(at + 2, 2) == kLongType ? 4 : 2);
  }
  return std::nullopt;
}

std::size_t xmp_orientation(std::string_view xmp) {
  for (const std::string_view name : {"tiff:Orientation=\"", "tiff:Orientation>"}) {
    const std::size_t at = xmp.find(name);
    if (at != std::string_view::npos) return number_in(part(xmp, at + name.size(), 1)) - '0';
  }
  return 1;
}

}  // namespace

int stored_orientation(std::string_view file) {
  Metadata metadata;
  if (file.starts_with("\xFF\xD8")) metadata = jpeg_metadata(file);
  if (file.starts_with("\x89PNG")) metadata = png_metadata(file);
  const std::size_t orientation = exif_orientation(metadata.exif).value_or(xmp_orientation(metadata.xmp));
  return orientation >= 1 && orientation <= 8 ? static_cast<int>(orientation) : 1;
}

std::int64_t apply_orientation(Pixels& grey, std::int64_t width, int orientation) {
  if (orientation == 1) return width;
  const std::int64_t height = std::ssize(grey) / width;
  const bool reverses_columns = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
  const bool reverses_rows = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const bool transposes = orientation >= 5;
  Pixels upright(grey.size());
  for (std::int64_t row = 0; row < height; ++row) {
    const std::int64_t y = reverses_rows ? height - 1 - row : row;
    for (std::int64_t column = 0; column < width; ++column) {
      const std::int64_t x = reverses_columns ? width - 1 - column : column;
      upright[transposes ? x * height + y : y * width + x] = grey[row * width + column];
    }
  }
  grey = std::move(upright);
  return transposes ? height : width;
}

}  // namespace trainyard
