#include "modalities/image/image_inputs.h"

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "data/io/paths.h"
#include "image/decode.h"
#include "modalities/image/class_folders.h"
#include "modalities/image/idx.h"

namespace trainyard {
namespace {

std::vector<fs::path> images_below(const fs::path& folder) {
  std::vector<fs::path> files = files_below(folder);
  std::erase_if(files, [](const fs::path& file) { return !has_image_extension(file); });
  if (files.empty())
    throw FileError(folder, "There are no images in this folder. To classify an IDX file, give its own path.");
  return files;
}

ImageInput read_input(const fs::path& path, const ImageFormat& format) {
  if (!looks_like_idx(path)) return {path, read_image(path, format.side)};
  ImageInput input{path, read_idx_images(path, format.side), true};
  input.labels = read_idx_labels(path, std::ssize(input.pixels) / format.image_bytes());
  return input;
}

}  // namespace

std::vector<ImageInput> read_image_inputs(const std::vector<fs::path>& paths, const ImageFormat& format,
                                          const ProgressSink& progress) {
  std::vector<fs::path> files;
  for (const fs::path& path : paths) {
    std::ranges::copy(is_folder(path) ? images_below(path) : std::vector{path}, std::back_inserter(files));
  }
  std::vector<ImageInput> inputs;
  for (const fs::path& file : files) {
    if (progress) progress({"Reading images", std::ssize(inputs), std::ssize(files)});
    inputs.push_back(read_input(file, format));
  }
  return inputs;
}

}  // namespace trainyard
