#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace trainyard {

/// The file and line at which a sample begins.
struct SampleOrigin {
  std::string file;
  std::int64_t line = 0;  ///< From 1. In an IDX file, the image's number. 0 if the whole file is the sample.
};

/// The origins of a dataset's samples, in their order.
class SampleOrigins {
 public:
  void add(const std::filesystem::path& file, std::int64_t line) {
    if (files_.empty() || files_.back() != file.native()) files_.push_back(file.native());
    places_.emplace_back(files_.size() - 1, line);
  }

  [[nodiscard]] SampleOrigin at(std::int64_t index) const {
    const auto [file, line] = places_.at(index);
    return {files_[file], line};
  }

 private:
  std::vector<std::string> files_;
  std::vector<std::pair<std::size_t, std::int64_t>> places_;
};

}  // namespace trainyard
