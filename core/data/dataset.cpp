#include "data/dataset.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/error.h"
#include "data/loaders.h"

namespace trainyard {

Dataset Dataset::load(const Recipe& recipe, Split split, const InputFormat& format, const ProgressSink& progress) {
  const std::string key = split == Split::kTrain ? "data.train" : "data.validation";
  const auto& sources = split == Split::kTrain ? recipe.data.train : recipe.data.validation;
  Loaded loaded =
      std::visit([&](const auto& kind) { return load_samples(kind, recipe, key, sources, progress); }, format);
  if (loaded.samples->size() == 0) {
    throw SettingError(key, fmt::format("No sample is left. {}", fmt::join(loaded.notices, " ")));
  }
  Dataset dataset;
  dataset.samples_ = std::move(loaded.samples);
  dataset.origins_ = std::make_shared<SampleOrigins>(std::move(loaded.origins));
  dataset.notices_ = std::move(loaded.notices);
  return dataset;
}

void Dataset::append_to(MicroBatch& batch, std::int64_t index) const {
  samples_->append_to(batch, index);
  batch.samples.push_back(index);
  batch.lengths.push_back(length(index));
}

}  // namespace trainyard
