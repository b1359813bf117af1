#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

#include "base/progress.h"
#include "image/image_format.h"

namespace trainyard {

/// A file to classify: one image, or an IDX file of many.
struct ImageInput {
  std::filesystem::path path;
  Pixels pixels;
  bool is_idx = false;
  std::optional<std::vector<std::uint8_t>> labels;  ///< For an IDX file with a labels file beside it.
};

/// Reads the inputs of `trainyard classify`. A folder means every image below it. Throws FileError.
std::vector<ImageInput> read_image_inputs(const std::vector<std::filesystem::path>& paths, const ImageFormat& format,
                                          const ProgressSink& progress);

}  // namespace trainyard
