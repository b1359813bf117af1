#include "modalities/text/2_read_rows.h"

#include <fmt/format.h>

#include <utility>

#include "base/error.h"
#include "base/ordered_thread_pool.h"
#include "modalities/text/4_tokenize_row.h"
#include "modalities/text/5_make_samples.h"
#include "recipe/recipe.h"

namespace trainyard {
namespace {

class RowPipeline {
 public:
  RowPipeline(const std::vector<DataFile>& files, const Recipe& recipe, const TextFormat& format, Exclusions exclusions,
              const fs::path& folder)
      : files_(files),
        exclusions_(std::move(exclusions)),
        skips_(recipe.data.on_bad_row == BadRowPolicy::kSkip),
        tokenizer_(recipe, format, files),
        maker_(recipe, files, folder),
        work_([this](const std::vector<TokenizedRow>& rows) { take(rows); }) {}

  Json run(const ProgressSink& progress) {
    try {
      for (std::size_t file = 0; file < files_.size(); ++file) read(file, progress);
    } catch (const FileError&) {
      finish_rows(/*is_all=*/false);  // An error in an earlier row is reported first.
      throw;
    }
    finish_rows(/*is_all=*/true);
    Json metadata = maker_.finish();
    metadata["applied_exclusions"] = exclusions_.matched();
    return metadata;
  }

 private:
  using Batch = std::vector<std::pair<TokenizedRow, RawRow>>;

  void read(std::size_t number, const ProgressSink& progress) {
    constexpr std::size_t kBatchBytes = 1U << 17U;
    constexpr std::size_t kBytesBesideText = 256;
    const DataFile& file = files_[number];
    const std::int64_t size = File::open(file.path).size();
    double fraction = 0;
    std::int64_t rows = 0;
    const auto add = [&](RawRow row) {
      batch_bytes_ += row.text.size() + kBytesBesideText;
      TokenizedRow result{.place = {static_cast<std::int64_t>(number), row.line, rows++},
                          .is_listed = is_listed(file, row),
                          .is_first_part = row.context_bytes == 0,
                          .is_last_part = !row.continues};
      batch_.emplace_back(std::move(result), std::move(row));
      if (batch_bytes_ < kBatchBytes) return;
      send();
      const auto done = static_cast<std::int64_t>(fraction * static_cast<double>(size));
      if (progress) progress({"Tokenizing " + file.path.filename().string(), done, size, true});
    };
    const auto notice = [&](const std::string& text) { maker_.report().guesses.add({file.path.string(), 0, text}); };
    tokenizer_.read(file, add, notice, [&](double read) { fraction = read; });
  }

  bool is_listed(const DataFile& file, const RawRow& row) {
    if (exclusions_.empty() || row.is_part()) return false;
    try {
      return exclusions_.leaves_out(parse_row(file.path, row));
    } catch (const FileError&) {
      return false;  // Stage 4 reports it.
    }
  }

  void send() {
    // After the first bad row, read on far enough to count the bad rows of most files, but not so far that the error is
    // slow.
    constexpr std::size_t kBytesAfterError = 16U << 20U;
    constexpr std::int64_t kMaxErrors = 1000;
    if (must_fail()) bytes_after_error_ += batch_bytes_;
    if (must_fail() && (bytes_after_error_ > kBytesAfterError || maker_.report().malformed.count > kMaxErrors)) {
      fail(/*is_all=*/false);
    }
    batch_bytes_ = 0;
    work_.add(std::packaged_task<std::vector<TokenizedRow>()>(
        [this, batch = std::exchange(batch_, {})]() mutable { return encode(std::move(batch)); }));
  }

  [[nodiscard]] std::vector<TokenizedRow> encode(Batch batch) const {
    std::vector<TokenizedRow> rows;
    rows.reserve(batch.size());
    for (auto& [result, raw] : batch) {
      TokenizedRow& row = rows.emplace_back(std::move(result));
      if (row.is_listed) continue;
      const std::int64_t file = row.place.file;
      try {
        tokenizer_.encode(files_[file], std::move(raw), row);
      } catch (const FileError&) {
        row.error = note_of(std::current_exception(), files_[file].path);
      }
    }
    return rows;
  }

  void take(const std::vector<TokenizedRow>& rows) {
    for (const TokenizedRow& row : rows) maker_.add(row);
  }

  void finish_rows(bool is_all) {
    send();
    work_.finish();
    if (must_fail()) fail(is_all);
  }

  bool must_fail() { return !skips_ && maker_.report().malformed.count > 0; }

  [[noreturn]] void fail(bool is_all) {
    const RowReport& report = maker_.report();
    std::string message = report.malformed.first.front().message();
    if (report.malformed.count > 1) {
      message += fmt::format("\n{} of {}{} rows are malformed: {}.", report.malformed.count, is_all ? "" : "the first ",
                             report.read, report.malformed.places());
    }
    if (report.malformed.count < report.read) message += " Set data.on_bad_row=skip to leave such rows out.";
    for (const RowNote& guess : report.guesses.first) {
      if (guess.file == report.malformed.first.front().file) message += "\n" + guess.message();
    }
    throw InputError(message);
  }

  const std::vector<DataFile>& files_;
  Exclusions exclusions_;
  bool skips_;
  RowTokenizer tokenizer_;
  SampleMaker maker_;
  Batch batch_;
  std::size_t batch_bytes_ = 0;
  std::size_t bytes_after_error_ = 0;
  OrderedThreadPool<std::vector<TokenizedRow>> work_;  // Last, since its threads use the rest.
};

}  // namespace

Json tokenize_files(const std::vector<DataFile>& files, const Recipe& recipe, const TextFormat& format,
                    Exclusions exclusions, const fs::path& folder, const ProgressSink& progress) {
  return RowPipeline(files, recipe, format, std::move(exclusions), folder).run(progress);
}

}  // namespace trainyard
