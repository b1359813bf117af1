#include "modalities/image/image_samples.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/hash.h"

namespace trainyard {

std::string list_classes(const std::vector<std::string>& classes) {
  constexpr std::size_t kMaxListed = 12;
  const auto listed = std::span(classes).first(std::min(kMaxListed, classes.size()));
  const std::string names = fmt::format("'{}'", fmt::join(listed, "', '"));
  return listed.size() < classes.size() ? fmt::format("{} and {} more", names, classes.size() - listed.size()) : names;
}

std::span<const std::uint8_t> ImageSamples::image(std::int64_t index) const {
  return std::span(pixels_).subspan(index * format_.image_bytes(), format_.image_bytes());
}

std::vector<std::int64_t> ImageSamples::class_sizes() const {
  std::vector<std::int64_t> sizes(format_.classes.size());
  for (const std::int64_t label : labels_) ++sizes[label];
  return sizes;
}

std::string ImageSamples::fingerprint() const {
  Hasher hasher;
  hasher.add(std::as_bytes(std::span(pixels_)));
  hasher.add(std::as_bytes(std::span(labels_)));
  return hasher.digest();
}

std::string ImageSamples::summary(const SampleTotals& totals) const {
  return fmt::format("{} images in {} classes", totals.samples, format_.classes.size());
}

std::int64_t ImageSamples::resident_bytes() const {
  constexpr std::int64_t kLabelAndOriginBytes = 24;
  return size() * (format_.image_bytes() + kLabelAndOriginBytes);
}

void ImageSamples::append_to(MicroBatch& batch, std::int64_t index) const {
  batch.targets.push_back(label(index));
  batch.loss_rows.push_back(std::ssize(batch.samples));
  batch.loss_samples.push_back(std::ssize(batch.samples));
  batch.lengths.push_back(1);
  const auto bytes = image(index);
  batch.pixels.insert(batch.pixels.end(), bytes.begin(), bytes.end());
}

}  // namespace trainyard
