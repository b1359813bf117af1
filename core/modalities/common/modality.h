#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/json.h"
#include "data/dataset.h"
#include "modalities/common/rows.h"
#include "model/model_spec.h"
#include "recipe/recipe.h"
#include "text/chat/text_format.h"

// The interface that text/, speech/ and image/ implement. docs/architecture.md has the steps to add a modality.

namespace trainyard {

/// What a modality's checks read, and where they put warnings that do not stop the run.
struct CheckContext {
  const Recipe& recipe;
  const std::string& model_name;
  const ModelSpec& model;
  std::vector<std::string>& notices;
};

/// A sample as `trainyard preview` prints it.
struct SamplePreview {
  struct Span {
    std::string text;
    bool has_loss = false;
  };
  /// What follows a prompt: one of a pair's replies, or a reference answer.
  struct Part {
    std::string title;
    std::vector<Span> spans;
  };
  std::string heading;
  std::vector<Span> spans;
  std::vector<Part> parts;
};

/// Everything that depends on the kind of data a model takes: loading, checks and preview. A ModelSource holds one.
/// Each `index` is an index into `dataset`, which this modality must have loaded.
class Modality : public SampleLoader {
 public:
  /// The tokenizer and chat template. Null for a model without them.
  [[nodiscard]] virtual const TextFormat* text() const { return nullptr; }
  /// Writes the tokenizer or preprocessor files in Hugging Face's layout.
  virtual void save(const std::filesystem::path& folder) const = 0;

  // Checks, in the order in which they run. They throw SettingError.

  /// Checks that the task and settings suit the model, before any data is loaded.
  virtual void check_recipe(const CheckContext& context) const = 0;
  /// Checks that the model can take every sample of the split that the setting `key` names.
  virtual void check_dataset(const CheckContext& context, const Dataset& dataset, const std::string& key) const = 0;
  /// Runs once both splits are loaded.
  virtual void check_splits(const CheckContext& /*context*/, const Dataset& /*train*/,
                            const std::optional<Dataset>& /*validation*/) const {}
  /// Rejects a new run that would truncate or drop many rows without the recipe asking for that. `is_stated` returns
  /// whether the recipe sets a key itself.
  virtual void check_lost_rows(const DataSettings& /*data*/, const RowReport& /*rows*/,
                               const std::function<bool(const char*)>& /*is_stated*/) const {}

  /// The `rows` object of `trainyard check --json`. Null if there is none.
  [[nodiscard]] virtual Json row_reports(const Recipe& /*recipe*/, const Dataset& /*train*/,
                                         const std::optional<Dataset>& /*validation*/) const {
    return nullptr;
  }

  // Rows. `samples` are ascending, and each starts a row (Dataset::starts_row). `key` is the setting that the dataset
  // was loaded from: data.train or data.validation.

  /// Takes time in proportion to the row's length, and reads no data file.
  [[nodiscard]] virtual RowKeys row_keys(const Dataset& dataset, std::int64_t sample) const = 0;
  /// Visits the rows in order, in one pass over the files. Throws InputError, also if a file has changed.
  virtual void visit_rows(const Recipe& recipe, const std::string& key, const Dataset& dataset,
                          std::span<const std::int64_t> samples, RowDetail detail, const RowVisitor& visit) const = 0;
  /// Collects what visit_rows() visits.
  [[nodiscard]] std::vector<RowContent> read_rows(const Recipe& recipe, const std::string& key, const Dataset& dataset,
                                                  std::span<const std::int64_t> samples,
                                                  RowDetail detail = RowDetail::kPromptIds) const {
    std::vector<RowContent> rows;
    rows.reserve(samples.size());
    visit_rows(recipe, key, dataset, samples, detail,
               [&](std::int64_t /*sample*/, RowContent row) { rows.push_back(std::move(row)); });
    return rows;
  }

  // For `trainyard preview`.

  /// Text to print once, before the samples.
  [[nodiscard]] virtual std::string preview_header(const Dataset& /*dataset*/) const { return {}; }
  [[nodiscard]] virtual SamplePreview preview(const Dataset& dataset, std::int64_t index) const = 0;
  /// The sample for --json.
  [[nodiscard]] virtual Json sample_json(const Dataset& dataset, std::int64_t index) const = 0;
  /// The fields that --details adds to a sample, so that the window can draw it.
  [[nodiscard]] virtual Json sample_details(const Dataset& dataset, std::int64_t index) const = 0;
  /// The fields that --details adds about the whole dataset: a histogram of lengths, or the classes.
  [[nodiscard]] virtual Json distribution(const Dataset& dataset) const = 0;
};

/// A modality whose preprocessing is described by a `Format`, such as TextFormat.
template <typename Format>
class ModalityWith : public Modality {
 public:
  explicit ModalityWith(Format format) : format_(std::move(format)) {}

  [[nodiscard]] const Format& format() const { return format_; }

 private:
  Format format_;
};

/// Whether `count` is over 5% of the rows that were meant for training.
inline bool is_many_rows(std::int64_t count, const RowReport& rows) {
  return count * 20 > rows.read - rows.held_out.count;
}

}  // namespace trainyard
