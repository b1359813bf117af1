#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "data/dataset.h"

// One loader for each kind of InputFormat. `sources` are the paths of the setting `key`. They throw InputError.

namespace trainyard {

struct Loaded {
  std::shared_ptr<const Samples> samples;
  std::vector<std::string> notices;
  std::function<SampleOrigin(std::int64_t)> origin;
  std::vector<std::int64_t> source_ends;  ///< For each source, the number of samples up to its last.
  RowReport report;
  /// Each row's first sample, and then the number of samples. Empty where no row gives several.
  std::vector<std::int64_t> row_starts;
};

/// Each sample has at most data.max_length tokens and at least one supervised token after its first.
Loaded load_samples(const TextFormat& format, const Recipe& recipe, const std::string& key,
                    const std::vector<std::filesystem::path>& sources, const ProgressSink& progress);

/// A format with no classes takes the data's. One with classes refuses any other.
Loaded load_samples(const ImageFormat& format, const Recipe& recipe, const std::string& key,
                    const std::vector<std::filesystem::path>& sources, const ProgressSink& progress);

/// Leaves out bad utterances, up to data.max_bad_share, and those of the wrong length.
Loaded load_samples(const SpeechFormat& format, const Recipe& recipe, const std::string& key,
                    const std::vector<std::filesystem::path>& sources, const ProgressSink& progress);

}  // namespace trainyard
