#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/progress.h"
#include "base/split.h"
#include "data/hold_out.h"
#include "data/io/row_report.h"
#include "data/origins.h"
#include "data/sample_loader.h"
#include "data/samples.h"
#include "recipe/choices.h"

namespace trainyard {

/// The samples of one entry of data.train or data.validation.
struct Source {
  std::string name;  ///< Its path, relative to the entries' common folder.
  std::int64_t first = 0;
  std::int64_t size = 0;
};

/// One split's samples in file order, of any modality. Cheap to copy, and safe to read from several threads.
class Dataset {
 public:
  /// Loads and checks every sample. Each has at least one supervised token, unless it is only a prompt. Throws
  /// InputError, also if no sample is left.
  static Dataset load(const Recipe& recipe, Split split, const SampleLoader& loader, const ProgressSink& progress);

  /// Returns the train or validation part when that fraction of each source is held out. It may be empty. Samples from
  /// one row stay in the same part.
  [[nodiscard]] Dataset part(Split split, double validation_fraction) const;

  /// Returns the dataset without the rows that start at these ascending indices, which report() counts as excluded.
  /// Call it after part().
  [[nodiscard]] Dataset without(std::span<const std::int64_t> rows) const;

  [[nodiscard]] std::int64_t size() const { return totals_.samples; }
  [[nodiscard]] std::int64_t length(std::int64_t index) const { return samples().length(stored_index(index)); }
  [[nodiscard]] std::int64_t supervised_tokens(std::int64_t index) const {
    return samples().supervised_tokens(stored_index(index));
  }
  [[nodiscard]] std::int64_t frames(std::int64_t index) const { return samples().frames(stored_index(index)); }
  [[nodiscard]] std::int64_t total_tokens() const { return totals_.tokens; }
  [[nodiscard]] std::int64_t longest() const { return totals_.longest; }

  /// False for a row's second and later samples.
  [[nodiscard]] bool starts_row(std::int64_t index) const;
  /// The indices for which starts_row() holds.
  [[nodiscard]] std::vector<std::int64_t> row_starts() const;
  [[nodiscard]] SampleOrigin origin(std::int64_t index) const;
  [[nodiscard]] const std::vector<Source>& sources() const { return sources_; }
  [[nodiscard]] std::size_t source_of(std::int64_t index) const;
  /// Samples::shard_ends, in this dataset's indices.
  [[nodiscard]] std::vector<std::int64_t> shard_ends() const;

  /// Changes when any sample's inputs or targets do.
  [[nodiscard]] std::string fingerprint() const;
  /// "60000 images in 10 classes"
  [[nodiscard]] std::string summary() const { return samples().summary(totals_); }
  /// Notices about truncated, dropped or skipped rows, with files and lines.
  [[nodiscard]] std::vector<std::string> notices() const;
  /// The counts behind those notices.
  [[nodiscard]] const RowReport& report() const;
  /// See LoadedSamples::applied_exclusions.
  [[nodiscard]] const std::vector<std::int64_t>& applied_exclusions() const { return loaded_->applied_exclusions; }

  /// See Samples::reference_text.
  [[nodiscard]] std::string reference_text(std::int64_t index) const {
    return samples().reference_text(stored_index(index));
  }
  /// See Samples::prompt_text.
  [[nodiscard]] std::string prompt_text(std::int64_t index) const { return samples().prompt_text(stored_index(index)); }
  /// See Samples::example.
  [[nodiscard]] std::vector<Example> examples(std::span<const std::int64_t> indices) const;
  /// See Samples::class_names.
  [[nodiscard]] std::vector<std::string> class_names() const { return samples().class_names(); }
  /// See Samples::resident_bytes.
  [[nodiscard]] std::int64_t resident_bytes() const { return samples().resident_bytes(); }

  [[nodiscard]] bool decodes() const { return samples().decodes(); }
  void append_to(MicroBatch& batch, std::int64_t index) const;

  /// Whether it is the result of part(), and so has only some of the stored samples.
  [[nodiscard]] bool is_part() const { return !hold_outs_.empty(); }
  /// The underlying samples, cast to the loader's own class. Only the modality that loaded them should need this.
  template <typename Kind>
  [[nodiscard]] const Kind& as() const {
    return dynamic_cast<const Kind&>(samples());
  }
  /// Maps an index in this dataset to an index in the underlying samples.
  [[nodiscard]] std::int64_t stored_index(std::int64_t index) const;

 private:
  [[nodiscard]] const Samples& samples() const;
  [[nodiscard]] Dataset part_by_rows(Split split, double validation_fraction) const;

  std::shared_ptr<const LoadedSamples> loaded_;
  std::vector<Source> sources_;
  SampleTotals totals_;
  std::vector<HoldOut> hold_outs_;  ///< For a part: one per source.
  /// The stored index of each sample: after without(), and for a part whose rows yield several samples (`hold_outs_`
  /// then count rows).
  std::shared_ptr<const std::vector<std::int64_t>> stored_;
  Split split_ = Split::kTrain;  ///< For a part.
  std::string excluded_hash_;    ///< Tells which rows without() removed. Empty if none.
};

}  // namespace trainyard
