#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "base/progress.h"
#include "data/image_format.h"
#include "data/origins.h"
#include "data/samples.h"
#include "recipe/recipe.h"
#include "text/text_format.h"

namespace trainyard {

enum class Split : std::uint8_t { kTrain, kValidation };

/// How a model takes its data.
using InputFormat = std::variant<TextFormat, ImageFormat>;

/// One split's samples in file order, of the kind that the model takes. Cheap to copy, and safe to read from several
/// threads.
class Dataset {
 public:
  /// Reads and checks every sample. Each has at least one supervised token. Throws InputError, also when none is left.
  static Dataset load(const Recipe& recipe, Split split, const InputFormat& format, const ProgressSink& progress);

  [[nodiscard]] std::int64_t size() const { return samples_->size(); }
  [[nodiscard]] std::int64_t length(std::int64_t index) const { return samples_->length(index); }
  [[nodiscard]] std::int64_t supervised_tokens(std::int64_t index) const { return samples_->supervised_tokens(index); }
  [[nodiscard]] std::int64_t total_tokens() const { return samples_->total_tokens(); }
  [[nodiscard]] std::int64_t longest() const { return samples_->longest(); }

  [[nodiscard]] SampleOrigin origin(std::int64_t index) const { return origins_->at(index); }

  /// Changes when any sample's inputs or targets do.
  [[nodiscard]] std::string fingerprint() const { return samples_->fingerprint(); }
  /// "60000 pictures in 10 classes"
  [[nodiscard]] std::string summary() const { return samples_->summary(); }
  /// Sentences for the user on what was cut, dropped or skipped, with files and lines.
  [[nodiscard]] std::vector<std::string> notices() const { return notices_; }

  void append_to(MicroBatch& batch, std::int64_t index) const;

  /// TextSamples or ImageSamples, by the format that it was loaded with.
  template <typename Kind>
  [[nodiscard]] const Kind& as() const {
    return dynamic_cast<const Kind&>(*samples_);
  }

 private:
  std::shared_ptr<const Samples> samples_;
  std::shared_ptr<const SampleOrigins> origins_;
  std::vector<std::string> notices_;
};

}  // namespace trainyard
