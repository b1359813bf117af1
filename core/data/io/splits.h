#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "base/json.h"

// The rules that decide, for every modality, which split a file, folder or row belongs to. Names are split into words
// much as the datasets library does: test-00000.parquet, testData.csv and dev/a.wav name a split, and contest.jsonl
// does not. `relative` is a path below the folder that the user named.

namespace trainyard {

bool is_training_split(const std::filesystem::path& relative);
bool is_validation_split(const std::filesystem::path& relative);

/// The outermost component that names exactly one split decides, so train/test_tube/1.jpg is training data. If a file
/// name mentions two splits, the last one decides.
bool is_held_out_split(const std::filesystem::path& relative);

/// Whether a name consists only of a validation or test word and fillers: test_set does, test_tube does not.
bool is_only_held_out_name(const std::filesystem::path& name);

/// Selects the files and rows of one split from a folder or glob. A path that the user names directly is always used.
class SplitFilter {
 public:
  /// For data.train, leaves out validation and test splits. For data.validation, takes the validation split, or else
  /// the test split, or else everything. Any other key takes everything.
  explicit SplitFilter(std::string key) : key_(std::move(key)) {}

  /// Returns the files and folders that `source` names or matches. Throws SettingError.
  std::vector<std::filesystem::path> expand(const std::filesystem::path& source);

  /// Keeps the paths of the wanted split. `split_part` returns the part of a path that may name a split.
  std::vector<std::filesystem::path> select(
      std::vector<std::filesystem::path> paths,
      const std::function<std::filesystem::path(const std::filesystem::path&)>& split_part);

  /// Whether a row belongs to another split: by its split column, or in a metadata file by its file's folders.
  [[nodiscard]] bool leaves_out_row(const std::filesystem::path& table, const Json& fields,
                                    const std::string& file_name) const;
  /// Returns the row filter for a list or table of `source`. It keeps every row if the user named that split directly.
  [[nodiscard]] SplitFilter for_rows_of(const std::filesystem::path& table, const std::filesystem::path& source) const;

  void record_left_out(const std::string& place, std::int64_t count = 1);
  /// Returns a notice about what was left out, if anything was.
  [[nodiscard]] std::vector<std::string> notices() const;
  [[nodiscard]] const std::string& key() const { return key_; }

 private:
  std::string key_;
  std::int64_t left_out_ = 0;
  std::string first_left_out_;
};

}  // namespace trainyard
