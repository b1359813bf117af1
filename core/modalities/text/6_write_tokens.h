#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/files.h"
#include "base/json.h"
#include "text/token.h"

// Stage 6 of the text pipeline (see text_modality.h): writes samples to a cache entry. Each file is a flat array.

namespace trainyard {

namespace token_files {
constexpr const char* kIds = "ids";          ///< Token: all samples, concatenated.
constexpr const char* kLabels = "labels";    ///< Token. Absent if equal to the ids, as in most pretraining.
constexpr const char* kStarts = "starts";    ///< std::int64_t: where each sample begins, and where the last ends.
constexpr const char* kSamples = "samples";  ///< SampleRecord
constexpr const char* kRows = "rows";        ///< RowRecord
// These exist only for their kind of row.
constexpr const char* kChosenLengths = "chosen_lengths";  ///< std::int64_t: where each pair's rejected sequence begins.
constexpr const char* kRatings = "ratings";               ///< std::uint8_t: 1 for a good reply.
constexpr const char* kTexts = "texts";                   ///< char: each prompt's text, and then its reference.
constexpr const char* kTextEnds = "text_ends";            ///< std::int64_t: two per prompt.
}  // namespace token_files

struct RowLocation {
  std::int64_t file = 0;  ///< An index into the split's files.
  std::int64_t line = 0;
  std::int64_t row = 0;  ///< Counts every row of the file, from 0. The rows of a JSON array may share a line.
};

struct SampleRecord {
  RowLocation place;
  std::int64_t supervised_tokens = 0;
};

/// A row that is trained on, in whole or in part.
struct RowRecord {
  RowLocation place;
  std::uint64_t hash = 0;       ///< The hash of its ids.
  std::int64_t continues = 0;   ///< 1 for a row's second and later samples.
  std::uint64_t input_key = 0;  ///< With the next three, its RowKeys. They are not set for pretraining.
  std::uint64_t whole_key = 0;
  std::int64_t is_truncated = 0;
  std::uint64_t rated_key = 0;  ///< 0 if there is none.
};

/// Counts the labels that have loss. The first never does, since no earlier token predicts it.
std::int64_t count_supervised(std::span<const Token> labels);

/// Writes the token files in constant memory. Throws std::system_error.
class TokenWriter {
 public:
  explicit TokenWriter(const fs::path& folder);

  void add_sample(std::span<const Token> ids, std::span<const Token> labels, RowLocation place);
  /// Adds one sample of two sequences.
  void add_pair(const LabelledTokens& chosen, const LabelledTokens& rejected, RowLocation place);
  /// Each adds to the last sample.
  void add_rating(bool is_good);
  void add_texts(std::string_view prompt, std::string_view reference);
  void add_row(const RowRecord& row);
  /// Returns the metadata: longest and fingerprint.
  Json finish();

 private:
  class Output {
   public:
    explicit Output(const fs::path& path) : file_(File::append(path)) {}

    void add(std::span<const std::byte> bytes);
    void flush();
    void finish();

   private:
    File file_;
    std::string buffer_;
  };

  void add_sequence(std::span<const Token> ids, std::span<const Token> labels);
  void end_sample(std::int64_t length, const SampleRecord& record);
  Output& extra(const char* name);
  [[nodiscard]] std::string fingerprint() const;

  fs::path folder_;
  Output ids_;
  std::optional<Output> labels_;
  Output starts_;
  Output samples_;
  Output rows_;
  std::map<std::string, Output> extras_;
  std::int64_t text_bytes_ = 0;
  std::int64_t tokens_ = 0;
  std::int64_t longest_ = 0;
};

}  // namespace trainyard
