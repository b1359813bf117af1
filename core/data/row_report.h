#pragma once

#include <cstdint>
#include <exception>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "base/json.h"
#include "recipe/data_settings.h"

namespace trainyard {

struct RowNote {
  std::string file;
  std::int64_t line = 0;  ///< 0: the whole file.
  std::string text;       ///< A sentence, where there is more to say.

  /// "a.jsonl:3: text"
  [[nodiscard]] std::string message() const;
};

/// The parts of a FileError about `file`. Any other failure is thrown.
RowNote note_of(const std::exception_ptr& failure, const std::filesystem::path& file);

/// Counts the rows that met one fate, and remembers the first few.
struct RowTally {
  static constexpr std::size_t kMostListed = 20;

  std::int64_t count = 0;
  std::vector<RowNote> first;

  void add(RowNote note);
  /// "a.jsonl:3, 7, b.jsonl:1 and 40 more"
  [[nodiscard]] std::string places() const;
};

/// `noun` is what a row is here.
std::string skip_sentence(const RowTally& skipped, const std::string& noun);

/// The rows that did not become samples as they stood.
struct RowReport {
  std::int64_t read = 0;
  std::int64_t chats = 0;  ///< How many of those are chats, and so go through the template.
  RowTally cut;
  RowTally dropped;  ///< For their length.
  RowTally label_free;
  RowTally malformed;
  RowTally held_out;  ///< Of the training data, since their field `split` says so.
  RowTally guesses;   ///< Not rows, but what was assumed about whole files.

  [[nodiscard]] std::vector<std::string> sentences(const DataSettings& settings) const;
};

Json to_json(const RowTally& tally);
RowTally tally_from(const Json& json);
Json to_json(const RowReport& report);
/// `files` gives each file's present name.
RowReport row_report_from(const Json& json, const std::map<std::string, std::string>& files);

}  // namespace trainyard
