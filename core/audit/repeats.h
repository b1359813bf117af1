#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "modalities/common/rows.h"

// Finds rows that repeat each other's input, in linear time. A row is an index into its list of keys.

namespace trainyard {

struct RowPair {
  std::int64_t row = 0;
  std::int64_t related = 0;
  bool is_suspect = true;

  bool operator==(const RowPair&) const = default;
};

/// Each list is in the order of the training rows.
struct Repeats {
  /// Every row that equals an earlier one, with the first of them.
  std::vector<RowPair> duplicates;
  /// Every row whose input has several answers, with a row that has the most common other answer. A row is suspect
  /// unless its answer is more common than each of the others. For preferences, the answer is the rating.
  std::vector<RowPair> conflicts;
  /// Every training row whose input is also a validation row's, with the first such validation row.
  std::vector<RowPair> leaks;
};

Repeats find_repeats(std::span<const RowKeys> train, std::span<const RowKeys> validation);

}  // namespace trainyard
