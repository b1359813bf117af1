#include "data/idx.h"

#include <fmt/format.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <memory>
#include <span>

#include "base/error.h"
#include "base/files.h"
#include "data/images.h"
#include "data/paths.h"

namespace trainyard {
namespace {

constexpr std::uint8_t kUnsignedBytes = 0x08;

class IdxFile {
 public:
  /// zlib passes a file that is not compressed through as it is.
  explicit IdxFile(const fs::path& path)
      : path_(path), file_(gzdopen(dup(File::open(path).descriptor()), "rb"), gzclose) {
    if (!file_) throw FileError(path, "Cannot open this file.");
    std::array<std::uint8_t, 4> magic{};
    if (!fill(magic) || magic[0] != 0 || magic[1] != 0 || magic[2] < kUnsignedBytes || magic[3] == 0) {
      refuse("This is not an IDX file, such as MNIST's train-images-idx3-ubyte. An archive must be unpacked first.");
    }
    if (magic[2] != kUnsignedBytes) refuse("This IDX file does not hold unsigned bytes, as MNIST's do.");
    for (int dimension = 0; dimension < magic[3]; ++dimension) {
      std::array<std::uint8_t, 4> digits{};
      if (!fill(digits)) refuse("The file ends inside its header.");
      std::int64_t& size = shape_.emplace_back();
      for (const std::uint8_t digit : digits) size = size * 256 + digit;
    }
  }

  [[nodiscard]] const std::vector<std::int64_t>& shape() const { return shape_; }

  /// Hands over one item at a time, so that a damaged header cannot make us allocate what the file does not hold.
  template <typename Take>
  void read_items(const char* noun, std::int64_t item_bytes, const Take& take) {
    std::vector<std::uint8_t> item(item_bytes);
    for (std::int64_t done = 0; done < shape_.front(); ++done) {
      if (!fill(item)) refuse(fmt::format("The file is cut short after {} of its {} {}.", done, shape_.front(), noun));
      take(item);
    }
    // Reading to the end also checks gzip's checksum.
    if (fill(std::span(item).first(1))) {
      refuse(fmt::format("The file goes on after the {} {} that its header declares.", shape_.front(), noun));
    }
    if (status() != Z_OK) refuse("The file is cut short before its gzip checksum.");
  }

  [[noreturn]] void refuse(const std::string& problem) const { throw FileError(path_, problem); }

 private:
  [[nodiscard]] int status() const {
    int code = Z_OK;
    gzerror(file_.get(), &code);
    return code;
  }

  /// False if the file ends first.
  bool fill(std::span<std::uint8_t> bytes) {
    const int count = gzread(file_.get(), bytes.data(), bytes.size());
    if (count < 0) refuse(status() == Z_ERRNO ? "Cannot read this file." : "The gzip data is damaged.");
    return count == std::ssize(bytes);
  }

  fs::path path_;
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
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
  if (names_image(path) || file.size() < std::ssize(start)) return false;
  file.read_at(0, std::as_writable_bytes(std::span(start)));
  return start == std::array{'\0', '\0'} || start == std::array{'\x1F', '\x8B'};
}

Pixels read_idx_images(const fs::path& path, std::int64_t side) {
  IdxFile file(path);
  const std::vector<std::int64_t>& shape = file.shape();
  if (shape.size() == 1) file.refuse("This IDX file holds labels. Name only the images file: its labels are found.");
  if (shape.size() != 3 || std::ranges::min(shape) < 1 || shape[1] > kMostPixels / shape[2]) {
    file.refuse(fmt::format("This IDX file has the shape [{}]. Expected grey images, as in [60000, 28, 28].",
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
    file.refuse(fmt::format("Expected {} labels, one for each image in {}, but this file's shape is [{}].", count,
                            images.filename().string(), fmt::join(file.shape(), ", ")));
  }
  std::vector<std::uint8_t> labels;
  file.read_items("labels", 1, [&](const std::vector<std::uint8_t>& item) { labels.push_back(item.front()); });
  return labels;
}

}  // namespace trainyard
