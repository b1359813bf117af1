#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/json.h"

namespace trainyard {

/// Reads as the rest of a sentence: "is not valid JSON near ...".
class JsonFault : public InputError {
 public:
  JsonFault(const std::string& problem, std::size_t offset) : InputError(problem), offset_(offset) {}

  [[nodiscard]] std::size_t offset() const { return offset_; }

 private:
  std::size_t offset_;
};

enum class Decimals : std::uint8_t {
  kAsNumbers,
  kAsWritten,  ///< A row's fields and its messages' contents are text, in which 2.50 must not become 2.5.
};

/// Parses within the limits on nesting and fields. The NaN and Infinity that Python writes are null. Throws JsonFault.
Json parse_row_json(std::string_view text, Decimals decimals);

}  // namespace trainyard
