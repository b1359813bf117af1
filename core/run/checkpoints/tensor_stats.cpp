#include "run/checkpoints/tensor_stats.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "base/error.h"
#include "model/source/model_source.h"
#include "run/run_folder.h"
#include "weights/tensor_reader.h"

namespace trainyard {
namespace {

constexpr std::string_view kWeightPrefix = "weight:";
constexpr std::int64_t kBufferElements = 1 << 18;

class Summariser {
 public:
  Summariser(const Checkpoint& checkpoint, ProgressSink progress)
      : folder_(checkpoint.path), files_(checkpoint.file_paths()), progress_(std::move(progress)) {
    for (const StoredTensor& piece : files_.tensors()) {
      if (!piece.name.starts_with(kWeightPrefix) || piece.dtype != "F32") continue;
      const std::size_t length = piece.name.rfind(':') - kWeightPrefix.size();
      pieces_[piece.name.substr(kWeightPrefix.size(), length)].push_back(piece);
      read_.total += piece.bytes();
    }
  }

  TensorSummary summarise(const TensorSpec& tensor) {
    const std::vector<StoredTensor>& pieces = pieces_[tensor.name];
    std::int64_t elements = 0;
    for (const StoredTensor& piece : pieces) elements += piece.elements();
    if (elements != tensor.elements()) {
      throw FileError(folder_, fmt::format("This checkpoint holds {} elements of {}, but the model has {}.", elements,
                                           tensor.name, tensor.elements()));
    }
    TensorSummary summary{.name = tensor.name, .shape = tensor.shape, .dtype = "fp32"};
    compute_norm_and_range(pieces, summary);
    // The histogram needs the range, so it takes a second pass, which reads from the page cache.
    count_bins(pieces, summary);
    summary.non_finite = elements;
    for (const std::int64_t count : summary.histogram) summary.non_finite -= count;

    read_.done += elements * static_cast<std::int64_t>(sizeof(float));
    if (progress_) progress_(read_);
    return summary;
  }

 private:
  template <typename Use>
  void for_each_finite(const std::vector<StoredTensor>& pieces, Use use) {
    for (const StoredTensor& piece : pieces) {
      for (std::int64_t first = 0; first < piece.elements(); first += kBufferElements) {
        const std::span values = std::span(buffer_).first(std::min(kBufferElements, piece.elements() - first));
        files_.read(piece.name, first * static_cast<std::int64_t>(sizeof(float)), std::as_writable_bytes(values));
        for (const float value : values) {
          if (std::isfinite(value)) use(value);
        }
      }
    }
  }

  void compute_norm_and_range(const std::vector<StoredTensor>& pieces, TensorSummary& summary) {
    double squares = 0;
    double lowest = INFINITY;
    double highest = -INFINITY;
    for_each_finite(pieces, [&](double value) {
      squares += value * value;
      lowest = std::min(lowest, value);
      highest = std::max(highest, value);
    });
    if (lowest > highest) return;
    summary.norm = std::sqrt(squares);
    summary.lowest = lowest;
    summary.highest = highest;
  }

  void count_bins(const std::vector<StoredTensor>& pieces, TensorSummary& summary) {
    constexpr std::size_t kBins = TensorSummary::kBins;
    const double lowest = summary.lowest;
    const double width = summary.highest - lowest;
    const double scale = width > 0 ? kBins / width : 0;
    const std::size_t first = width > 0 ? 0 : kBins / 2;
    for_each_finite(pieces, [&](double value) {
      ++summary.histogram[std::min(first + static_cast<std::size_t>((value - lowest) * scale), kBins - 1)];
    });
  }

  fs::path folder_;
  TensorReader files_;
  ProgressSink progress_;
  Progress read_{.task = "Reading the tensors", .counts_bytes = true};
  std::map<std::string, std::vector<StoredTensor>> pieces_;  ///< By parameter.
  std::vector<float> buffer_ = std::vector<float>(kBufferElements);
};

}  // namespace

std::vector<TensorSummary> summarise_tensors(const fs::path& run, const Checkpoint& checkpoint,
                                             const ProgressSink& progress) {
  // Pieces are flat, so the shapes come from the run's own description of its model.
  const ModelSource model = ModelSource::open_run_copy(read_run_recipe(run).model, run_path(run) / run_files::kModel);
  Summariser summariser(checkpoint, progress);
  std::vector<TensorSummary> summaries;
  for (const TensorSpec& tensor : model.spec.tensors) {
    if (tensor.trained) summaries.push_back(summariser.summarise(tensor));
  }
  return summaries;
}

}  // namespace trainyard
