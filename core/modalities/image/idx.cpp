#include "modalities/image/idx.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "base/error.h"
#include "base/files.h"
#include "data/io/byte_stream.h"
#include "data/io/paths.h"
#include "image/decode.h"
#include "modalities/image/class_folders.h"

namespace trainyard {
namespace {

constexpr std::uint8_t kUnsignedBytes = 0x08;

class IdxFile {
 public:
  explicit IdxFile(const fs::path& path) : path_(path), blocks_(open_bytes(path, [](double) {})) {
    std::array<std::uint8_t, 4> magic{};
    if (!fill(magic) || magic[0] != 0 || magic[1] != 0 || magic[2] < kUnsignedBytes || magic[3] == 0) {
      fail("This is not an IDX file, such as MNIST's train-images-idx3-ubyte. An archive must be unpacked first.");
    }
    if (magic[2] != kUnsignedBytes) fail("This IDX file does not hold unsigned bytes, as MNIST's do.");
    for (int dimension = 0; dimension < magic[3]; ++dimension) {
      std::array<std::uint8_t, 4> digits{};
      if (!fill(digits)) fail("The file ends inside its header.");
      std::int64_t& size = shape_.emplace_back();
      for (const std::uint8_t digit : digits) size = size * 256 + digit;
    }
  }

  [[nodiscard]] const std::vector<std::int64_t>& shape() const { return shape_; }

  /// Reads one item at a time, so that a corrupt header cannot cause a huge allocation.
  template <typename Take>
  void read_items(const char* noun, std::int64_t item_bytes, const Take& take) {
    std::vector<std::uint8_t> item(item_bytes);
    for (std::int64_t done = 0; done < shape_.front(); ++done) {
      if (!fill(item)) fail(fmt::format("The file is truncated after {} of its {} {}.", done, shape_.front(), noun));
      take(item);
    }
    // Reading to the end also verifies gzip's CRC.
    if (fill(std::span(item).first(1))) {
      fail(fmt::format("The file has extra data after the {} {} that its header declares.", shape_.front(), noun));
    }
  }

  [[noreturn]] void fail(const std::string& problem) const { throw FileError(path_, problem); }

 private:
  /// Returns false if the file ends first.
  bool fill(std::span<std::uint8_t> bytes) {
    while (buffer_.size() - offset_ < bytes.size()) {
      buffer_.erase(0, std::exchange(offset_, 0));
      if (!blocks_(buffer_)) return false;
    }
    std::ranges::copy(std::string_view(buffer_).substr(offset_, bytes.size()), bytes.begin());
    offset_ += bytes.size();
    return true;
  }

  fs::path path_;
  Blocks blocks_;
  std::string buffer_;
  std::size_t offset_ = 0;  ///< The first unread byte in `buffer_`.
  std::vector<std::int64_t> shape_;
};

bool replace_last(std::string& text, const std::string& old, const std::string& replacement) {
  const std::size_t place = text.rfind(old);
  if (place != std::string::npos) text.replace(place, old.size(), replacement);
  return place != std::string::npos;
}

}  // namespace

bool looks_like_idx(const fs::path& path) {
  const File file = File::open(path);
  std::array<char, 2> start{};
  if (has_image_extension(path) || file.size() < std::ssize(start)) return false;
  file.read_at(0, std::as_writable_bytes(std::span(start)));
  return start == std::array{'\0', '\0'} || start == std::array{'\x1F', '\x8B'};
}

Pixels read_idx_images(const fs::path& path, std::int64_t side) {
  IdxFile file(path);
  const std::vector<std::int64_t>& shape = file.shape();
  if (shape.size() == 1)
    file.fail("This IDX file holds labels. Name only the images file; its labels file is found automatically.");
  if (shape.size() != 3 || std::ranges::min(shape) < 1 || shape[1] > kMaxPixels / shape[2]) {
    file.fail(fmt::format("This IDX file has the shape [{}]. Expected grey images, as in [60000, 28, 28].",
                          fmt::join(shape, ", ")));
  }
  Pixels pixels;
  file.read_items("images", shape[1] * shape[2], [&](const Pixels& stored) {
    const Pixels image = resized(stored, shape[2], side);
    pixels.insert(pixels.end(), image.begin(), image.end());
  });
  return pixels;
}

std::optional<fs::path> idx_labels_name(const fs::path& images) {
  std::string name = extension(images) == ".gz" ? images.stem() : images.filename();
  if (!replace_last(name, "images", "labels")) return std::nullopt;
  replace_last(name, "idx3", "idx1");
  return images.parent_path() / name;
}

std::optional<std::vector<std::uint8_t>> read_idx_labels(const fs::path& images, std::int64_t count) {
  const std::optional<fs::path> plain = idx_labels_name(images);
  if (!plain) return std::nullopt;
  std::array<fs::path, 2> candidates = {*plain, plain->string() + ".gz"};
  if (extension(images) == ".gz") std::ranges::reverse(candidates);
  std::error_code unreadable;
  const auto* found =
      std::ranges::find_if(candidates, [&](const fs::path& path) { return fs::is_regular_file(path, unreadable); });
  if (found == candidates.end()) return std::nullopt;

  IdxFile file(*found);
  if (file.shape() != std::vector{count}) {
    file.fail(fmt::format("Expected {} labels, one for each image in {}, but this file's shape is [{}].", count,
                          images.filename().string(), fmt::join(file.shape(), ", ")));
  }
  std::vector<std::uint8_t> labels;
  file.read_items("labels", 1, [&](const std::vector<std::uint8_t>& item) { labels.push_back(item.front()); });
  return labels;
}

}  // namespace trainyard
