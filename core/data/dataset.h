#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "base/progress.h"
#include "data/hold_out.h"
#include "data/origins.h"
#include "data/row_report.h"
#include "data/samples.h"
#include "data/speech_format.h"
#include "image/image_format.h"
#include "recipe/choices.h"
#include "text/chat/text_format.h"

namespace trainyard {

enum class Split : std::uint8_t { kTrain, kValidation };

/// How a model takes its data.
using InputFormat = std::variant<TextFormat, ImageFormat, SpeechFormat>;

/// The samples of one entry of data.train or data.validation.
struct Source {
  std::string name;  ///< Its path, from the folder that all the entries share.
  std::int64_t first = 0;
  std::int64_t size = 0;
};

struct Loaded;

/// One split's samples in file order, of the kind that the model takes. Cheap to copy, and safe to read from several
/// threads.
class Dataset {
 public:
  /// Reads and checks every sample. Each has at least one supervised token. Throws InputError, also when none is left.
  static Dataset load(const Recipe& recipe, Split split, const InputFormat& format, const ProgressSink& progress);

  /// What a loaded dataset gives `split` when that fraction of each source is held out. It may be empty. A row's
  /// samples stay together.
  [[nodiscard]] Dataset part(Split split, double validation_fraction) const;

  [[nodiscard]] std::int64_t size() const { return totals_.samples; }
  [[nodiscard]] std::int64_t length(std::int64_t index) const { return samples().length(stored_index(index)); }
  [[nodiscard]] std::int64_t supervised_tokens(std::int64_t index) const {
    return samples().supervised_tokens(stored_index(index));
  }
  [[nodiscard]] std::int64_t frames(std::int64_t index) const { return samples().frames(stored_index(index)); }
  [[nodiscard]] std::int64_t total_tokens() const { return totals_.tokens; }
  [[nodiscard]] std::int64_t longest() const { return totals_.longest; }

  [[nodiscard]] SampleOrigin origin(std::int64_t index) const;
  [[nodiscard]] const std::vector<Source>& sources() const { return sources_; }
  [[nodiscard]] std::size_t source_of(std::int64_t index) const;
  /// As Samples::shard_ends, for these samples.
  [[nodiscard]] std::vector<std::int64_t> shard_ends() const;

  /// Changes when any sample's inputs or targets do.
  [[nodiscard]] std::string fingerprint() const;
  /// "60000 images in 10 classes"
  [[nodiscard]] std::string summary() const { return samples().summary(totals_); }
  /// Sentences for the user on what was cut, dropped or skipped, with files and lines.
  [[nodiscard]] std::vector<std::string> notices() const;
  /// The same in numbers, for text.
  [[nodiscard]] const RowReport& report() const;

  [[nodiscard]] bool decodes() const { return samples().decodes(); }
  void append_to(MicroBatch& batch, std::int64_t index) const;

  /// Whether it is the result of part(), and so has only some of the stored samples.
  [[nodiscard]] bool is_part() const { return !hold_outs_.empty(); }
  /// The stored samples: TextSamples, ImageSamples or SpeechSamples, by the format that it was loaded with.
  template <typename Kind>
  [[nodiscard]] const Kind& as() const {
    return dynamic_cast<const Kind&>(samples());
  }
  /// A sample's index among those.
  [[nodiscard]] std::int64_t stored_index(std::int64_t index) const;

 private:
  [[nodiscard]] const Samples& samples() const;
  [[nodiscard]] Dataset part_by_rows(Split split, double validation_fraction) const;

  std::shared_ptr<const Loaded> loaded_;
  std::vector<Source> sources_;
  SampleTotals totals_;
  std::vector<HoldOut> hold_outs_;  ///< Of a part, one for each source.
  /// Of a part, where rows give several samples and `hold_outs_` count rows: the stored index of each sample.
  std::shared_ptr<const std::vector<std::int64_t>> stored_;
  Split split_ = Split::kTrain;  ///< Of a part.
};

}  // namespace trainyard
