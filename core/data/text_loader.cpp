#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "data/encoding.h"
#include "data/loaders.h"
#include "data/row_encoder.h"
#include "data/row_report.h"
#include "data/text_samples.h"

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

  Loaded finish() {
    close_window();
    return {std::make_unique<TextSamples>(std::move(store_)), report_.sentences(max_length_), std::move(origins_)};
  }

 private:
  void add_row(const EncodedRow& row, const std::filesystem::path& file, std::int64_t line) {
    if (row.failure) {
      report_.skip_or_throw(row.failure, on_bad_row_);
    } else if (count_supervised(row.tokens.labels) == 0) {
      report_.unlabelled.add(file, line);
    } else if (task_ == Task::kPretrain) {
      add_to_windows(row.tokens, file, line);
    } else {
      add_sample(row.tokens, file, line);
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
    origins_.add(file, line);
  }

  void add_to_windows(const LabelledTokens& tokens, const std::filesystem::path& file, std::int64_t line) {
    for (std::size_t i = 0; i < tokens.labels.size(); ++i) {
      if (window_.labels.empty()) window_origin_ = {file, line};
      window_.input_ids.push_back(tokens.input_ids[i]);
      window_.labels.push_back(tokens.labels[i]);
      if (std::ssize(window_.labels) == max_length_) close_window();
    }
  }

  void close_window() {
    if (count_supervised(window_.labels) > 0) {
      store_.add(window_.input_ids, window_.labels);
      origins_.add(window_origin_.file, window_origin_.line);
    }
    window_.input_ids.clear();
    window_.labels.clear();
  }

  RowEncoder encoder_;
  Task task_;
  std::int64_t max_length_;
  BadRowPolicy on_bad_row_;
  TextSamples store_;
  RowReport report_;
  SampleOrigins origins_;
  LabelledTokens window_;
  SampleOrigin window_origin_;
};

}  // namespace

Loaded load_samples(const TextFormat& format, const Recipe& recipe, const std::string& key,
                    const std::vector<std::filesystem::path>& sources, const ProgressSink& progress) {
  const std::vector<DataFile> files = find_data_files(key, sources);
  Loader loader(recipe, format);
  for (const DataFile& file : files) loader.add_file(file, progress);
  Loaded loaded = loader.finish();
  if (loaded.samples->size() == 0 && loaded.notices.empty()) {
    throw SettingError(key, fmt::format("There are no rows in {}.", files.front().path.string()));
  }
  return loaded;
}

}  // namespace trainyard
