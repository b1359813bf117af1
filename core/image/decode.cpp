#include "image/decode.h"

#include <fmt/format.h>
#include <stb_image.h>
#include <stb_image_resize.h>

#include <algorithm>
#include <array>
#include <memory>
#include <new>
#include <string_view>

#include "base/error.h"
#include "base/files.h"
#include "image/orientation.h"

namespace trainyard {
namespace {

/// Feeds stb and detects reads past the end, since stb silently pads some truncated formats with zeros.
struct StbReader {
  std::string_view rest;
  bool ran_out = false;

  static int read(void* self, char* bytes, int wanted) {
    StbReader& feed = *static_cast<StbReader*>(self);
    const std::size_t count = feed.rest.copy(bytes, wanted);
    feed.rest.remove_prefix(count);
    feed.ran_out |= count == 0 && wanted > 0;
    return static_cast<int>(count);
  }

  static void skip(void* self, int count) {
    std::string_view& rest = static_cast<StbReader*>(self)->rest;
    rest.remove_prefix(std::min<std::size_t>(count, rest.size()));
  }

  static int ended(void* self) { return static_cast<StbReader*>(self)->rest.empty() ? 1 : 0; }
};

constexpr stbi_io_callbacks kCallbacks{StbReader::read, StbReader::skip, StbReader::ended};

/// stb supports more formats, but cannot detect truncation in them.
bool has_readable_signature(std::string_view bytes) {
  constexpr std::array<std::string_view, 4> kSignatures = {"\x89PNG", "\xFF\xD8", "BM", "GIF8"};
  return std::ranges::any_of(kSignatures, [&](std::string_view signature) { return bytes.starts_with(signature); });
}

void check_size(const fs::path& path, std::string_view bytes) {
  StbReader feed{bytes};
  int width = 0;
  int height = 0;
  // A header that cannot be read is left to the decoder, which gives a better reason.
  if (stbi_info_from_callbacks(&kCallbacks, &feed, &width, &height, nullptr) != 0 &&
      std::int64_t{width} * std::abs(std::int64_t{height}) > kMaxPixels) {
    throw FileError(path, fmt::format("At {} x {} the image is too large. Scale it down.", width, height));
  }
}

}  // namespace

Pixels read_image(const fs::path& path, std::int64_t side) { return decode_image(path, read_file(path), side); }

Pixels decode_image(const fs::path& path, std::string_view bytes, std::int64_t side) {
  if (bytes.empty()) throw FileError(path, "The file is empty.");
  if (!has_readable_signature(bytes)) throw FileError(path, "This is not a PNG, JPEG, BMP or GIF image.");
  check_size(path, bytes);

  StbReader feed{bytes};
  int width = 0;
  int height = 0;
  int stored_channels = 0;
  const std::unique_ptr<stbi_uc, void (*)(void*)> decoded(
      stbi_load_from_callbacks(&kCallbacks, &feed, &width, &height, &stored_channels, STBI_grey_alpha),
      stbi_image_free);
  if (feed.ran_out) throw FileError(path, "The image is truncated.");
  if (!decoded || width < 1 || height < 1) {
    const char* reason = decoded ? "no pixels" : stbi_failure_reason();
    throw FileError(path, fmt::format("The image is damaged, or of a kind that cannot be decoded ({}).",
                                      reason == nullptr ? "no reason given" : reason));
  }

  Pixels grey(std::int64_t{width} * height);
  const std::span pairs(decoded.get(), 2 * grey.size());
  for (std::size_t i = 0; i < grey.size(); ++i) grey[i] = 255 - ((255 - pairs[2 * i]) * pairs[2 * i + 1] + 127) / 255;
  const std::int64_t upright_width = apply_orientation(grey, width, stored_orientation(bytes));
  return resized(grey, upright_width, side);
}

Pixels resized(std::span<const std::uint8_t> grey, std::int64_t width, std::int64_t side) {
  const std::int64_t height = std::ssize(grey) / width;
  if (width == side && height == side) return {grey.begin(), grey.end()};
  Pixels result(side * side);
  const auto narrow = [](std::int64_t value) { return static_cast<int>(value); };
  if (stbir_resize_uint8(grey.data(), narrow(width), narrow(height), 0, result.data(), narrow(side), narrow(side), 0,
                         1) == 0) {
    throw std::bad_alloc();
  }
  return result;
}

}  // namespace trainyard
