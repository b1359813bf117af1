#include "data/dataset.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/error.h"
#include "data/encoding.h"
#include "data/row_encoder.h"
#include "data/row_report.h"
#include "data/sample_store.h"

namespace trainyard {
namespace {

/// Makes samples of the rows of one file after another.
class Loader {
 public:
  Loader(const Recipe& recipe, const TextFormat& format)
      : encoder_(recipe, format),
        task_(recipe.task),
        max_length_(recipe.data.max_length),
        on_bad_row_(recipe.data.on_bad_row) {}

  void add_file(const DataFile& file, const ProgressSink& progress) {
    constexpr std::size_t kRowsAtOnce = 1024;
    const std::string text = read_text_file(file.path);
    const std::vector<RawRow> rows = split_rows(file, text, task_);
    const auto report = [&](std::size_t done) {
      if (progress)
        progress({"Reading " + file.path.filename().string(), static_cast<std::int64_t>(done), std::ssize(rows)});
    };
    for (std::size_t done = 0; done < rows.size(); done += kRowsAtOnce) {
      report(done);
      const auto batch = std::span(rows).subspan(done, std::min(kRowsAtOnce, rows.size() - done));
      const std::vector<EncodedRow> encoded = encoder_.encode(file, batch);
      for (std::size_t i = 0; i < batch.size(); ++i) add_row(encoded[i], file.path, batch[i].line);
    }
    report(rows.size());
  }

  SampleStore finish() {
    close_window();
    return std::move(store_);
  }

  [[nodiscard]] std::vector<std::string> notices() const { return report_.sentences(max_length_); }

 private:
  void add_row(const EncodedRow& row, const std::filesystem::path& file, std::int64_t line) {
    if (row.failure) {
      skip_or_throw(row.failure);
    } else if (count_supervised(row.tokens.labels) == 0) {
      report_.unlabelled.add(file, line);
    } else if (task_ == Task::kPretrain) {
      add_to_windows(row.tokens);
    } else {
      add_sample(row.tokens, file, line);
    }
  }

  void skip_or_throw(const std::exception_ptr& failure) {
    try {
      std::rethrow_exception(failure);
    } catch (const FileError& error) {
      if (on_bad_row_ == BadRowPolicy::kError) throw;
      report_.skip(error.what());
    }
  }

  void add_sample(const LabelledTokens& tokens, const std::filesystem::path& file, std::int64_t line) {
    const std::int64_t length = std::min(max_length_, std::ssize(tokens.labels));
    const auto labels = std::span(tokens.labels).first(length);
    if (count_supervised(labels) == 0) {
      report_.cut_before_labels.add(file, line);
      return;
    }
    if (length < std::ssize(tokens.labels)) report_.cut.add(file, line);
    store_.add(std::span(tokens.input_ids).first(length), labels);
  }

  void add_to_windows(const LabelledTokens& tokens) {
    for (std::size_t i = 0; i < tokens.labels.size(); ++i) {
      window_.input_ids.push_back(tokens.input_ids[i]);
      window_.labels.push_back(tokens.labels[i]);
      if (std::ssize(window_.labels) == max_length_) close_window();
    }
  }

  void close_window() {
    if (count_supervised(window_.labels) > 0) store_.add(window_.input_ids, window_.labels);
    window_.input_ids.clear();
    window_.labels.clear();
  }

  RowEncoder encoder_;
  Task task_;
  std::int64_t max_length_;
  BadRowPolicy on_bad_row_;
  SampleStore store_;
  RowReport report_;
  LabelledTokens window_;
};

}  // namespace

struct Dataset::Contents {
  SampleStore samples;
  std::vector<std::string> notices;
};

Dataset Dataset::load(const Recipe& recipe, Split split, const TextFormat& format, const ProgressSink& progress) {
  const std::string key = split == Split::kTrain ? "data.train" : "data.validation";
  const auto files = find_data_files(key, split == Split::kTrain ? recipe.data.train : recipe.data.validation);
  Loader loader(recipe, format);
  for (const DataFile& file : files) loader.add_file(file, progress);

  Contents contents{loader.finish(), loader.notices()};
  if (contents.samples.size() == 0) {
    throw SettingError(key, contents.notices.empty()
                                ? fmt::format("There are no rows in {}.", files.front().path.string())
                                : fmt::format("No sample is left. {}", fmt::join(contents.notices, " ")));
  }
  Dataset dataset;
  dataset.contents_ = std::make_shared<const Contents>(std::move(contents));
  return dataset;
}

std::int64_t Dataset::size() const { return contents_->samples.size(); }

LabelledTokens Dataset::sample(std::int64_t index) const {
  const auto ids = contents_->samples.ids(index);
  const auto labels = contents_->samples.labels(index);
  return {.input_ids = {ids.begin(), ids.end()}, .labels = {labels.begin(), labels.end()}};
}

std::int64_t Dataset::length(std::int64_t index) const { return std::ssize(contents_->samples.ids(index)); }

std::int64_t Dataset::supervised_tokens(std::int64_t index) const {
  return count_supervised(contents_->samples.labels(index));
}

std::int64_t Dataset::total_tokens() const { return contents_->samples.total_tokens(); }

std::int64_t Dataset::longest() const { return contents_->samples.longest(); }

Token Dataset::largest_token() const { return contents_->samples.largest_token(); }

std::string Dataset::fingerprint() const { return contents_->samples.checksum(); }

std::vector<std::string> Dataset::notices() const { return contents_->notices; }

}  // namespace trainyard
