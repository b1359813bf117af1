#pragma once

#include <cstdint>
#include <exception>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "base/json.h"
#include "recipe/data_settings.h"

// Counts and describes the rows that were truncated, dropped or skipped while loading.

namespace trainyard {

struct RowNote {
  std::string file;
  std::int64_t line = 0;  ///< 0 for the whole file.
  std::string text;       ///< An optional explanation.

  /// "a.jsonl:3: text"
  [[nodiscard]] std::string message() const;
};

/// Converts a FileError about `file` to a note. Rethrows any other exception.
RowNote note_of(const std::exception_ptr& failure, const std::filesystem::path& file);

/// Counts the rows with one outcome, and keeps the first few.
struct RowTally {
  static constexpr std::size_t kMaxListed = 20;

  std::int64_t count = 0;
  std::vector<RowNote> first;

  void add(RowNote note);
  /// "a.jsonl:3, 7, b.jsonl:1 and 40 more"
  [[nodiscard]] std::string places() const;
};

/// Returns a notice that lists the skipped rows. `noun` is "row", "image" or the like.
std::string skipped_notice(const RowTally& skipped, const std::string& noun);

/// The rows that did not become samples unchanged.
struct RowReport {
  std::int64_t read = 0;
  std::int64_t chats = 0;  ///< How many of the rows read are chats.
  RowTally cut;            ///< Truncated to data.max_length.
  RowTally dropped;        ///< Over data.max_length or data.max_seconds.
  RowTally label_free;     ///< No token has a label.
  RowTally wrong_length;   ///< Clips that the encoder cannot take, or that are under the default data.min_seconds.
  RowTally identical;      ///< Pairs whose two sequences are the same, perhaps only after truncation.
  RowTally long_prompts;   ///< Prompts that leave no room for an answer within data.max_length.
  RowTally malformed;
  RowTally held_out;  ///< Excluded from training by their `split` field or a weight of 0.
  RowTally excluded;  ///< Left out by data.exclude. The job gives their notice.
  RowTally guesses;   ///< Notices about whole files, such as which line was taken as the header.

  [[nodiscard]] std::vector<std::string> notices(const DataSettings& settings) const;
};

Json to_json(const RowTally& tally);
RowTally tally_from(const Json& json);
Json to_json(const RowReport& report);
/// `files` maps each file's path in the cache entry to its current path.
RowReport row_report_from(const Json& json, const std::map<std::string, std::string>& files);

}  // namespace trainyard
