#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/json.h"
#include "data/origins.h"

namespace trainyard {

enum class FindingKind : std::uint8_t { kHighLoss, kConflict, kLeak, kTruncated, kDuplicate };

/// The value of `kind` in JSON, indexed by FindingKind.
constexpr std::array<std::string_view, 5> kFindingKinds = {"high_loss", "conflict", "leak", "truncated", "duplicate"};

/// Throws InputError for any other name.
FindingKind finding_kind_named(std::string_view name);
/// "High loss", "Conflict", ...
std::string_view title_of(FindingKind kind);

/// What an audit says about one training row.
struct Finding {
  FindingKind kind = FindingKind::kHighLoss;
  SampleOrigin origin;
  std::int64_t sample = 0;  ///< The row's first sample in the training data, from 1.
  /// False for a row of ordinary loss, and for one with the answer that most rows with its prompt have.
  bool is_suspect = true;
  std::optional<double> score;  ///< The row's loss as a multiple of a typical row's. Empty if it has no loss.
  /// The first copy of a duplicate, a row with another answer, or the validation row of a leak.
  std::optional<SampleOrigin> related;

  bool has_text = false;  ///< Whether the members below are filled in.
  std::string prompt;
  std::string reference;
  std::optional<std::string> rejected;  ///< A pair's rejected reply. `reference` is then the chosen one.
  std::optional<bool> label;            ///< A rated reply's rating.
  std::string related_reference;
  std::string media;
  std::string exclusion;  ///< The line of a data.exclude file that leaves the row out.
};

Json to_json(const Finding& finding);
/// Throws Json::exception or InputError.
Finding finding_from(const Json& json);

/// "tickets.csv:12", or "cat/3.png" for a row that is a whole file.
std::string short_place(const SampleOrigin& origin);
/// One sentence that says what is wrong with the row.
std::string explain(const Finding& finding);

}  // namespace trainyard
