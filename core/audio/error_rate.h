#pragma once

#include <cstdint>
#include <string_view>

// Word and character error rates (WER and CER) of transcripts.

namespace trainyard {

struct ErrorCount {
  std::int64_t edits = 0;      ///< Substitutions, deletions and insertions.
  std::int64_t reference = 0;  ///< The references' length.

  [[nodiscard]] double rate() const;
};

/// Summed over a corpus, as jiwer does. Letter case, punctuation and spacing do not count.
struct ErrorRates {
  ErrorCount words;
  ErrorCount characters;

  void add(std::string_view reference, std::string_view hypothesis);
};

}  // namespace trainyard
