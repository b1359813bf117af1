#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "base/json.h"

namespace trainyard {

/// Keeps the splits inside a folder of audio or images apart. What the user names is always taken.
class SplitChoice {
 public:
  /// data.train leaves out validation and test splits. data.validation takes the first, or else the second, or else
  /// all. Any other key takes all.
  explicit SplitChoice(std::string key) : key_(std::move(key)) {}

  /// The files and folders that `source` names or matches. Throws SettingError.
  std::vector<std::filesystem::path> expand(const std::filesystem::path& source);

  /// `telling` gives the part of a path that may name its split.
  std::vector<std::filesystem::path> among(
      std::vector<std::filesystem::path> paths,
      const std::function<std::filesystem::path(const std::filesystem::path&)>& telling);

  /// Whether a row belongs to another split: by its split column, or in a metadata file by its file's folders.
  [[nodiscard]] bool leaves_out_row(const std::filesystem::path& table, const Json& fields,
                                    const std::string& file_name) const;
  /// For a list or a table of `source`. All rows are taken from a split that is named itself.
  [[nodiscard]] SplitChoice for_rows_of(const std::filesystem::path& table, const std::filesystem::path& source) const;

  void note_left_out(const std::string& place, std::int64_t count = 1);
  /// A sentence on what was left out, if anything was.
  [[nodiscard]] std::vector<std::string> notices() const;
  [[nodiscard]] const std::string& key() const { return key_; }

 private:
  std::string key_;
  std::int64_t left_out_ = 0;
  std::string first_left_out_;
};

/// Whether a folder's name says nothing but that it is a validation or test split: test_set does, and test_tube does
/// not.
bool names_only_held_out_split(const std::filesystem::path& name);

}  // namespace trainyard
