#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/json.h"

// Parses the JSON of one row, with limits against pathological input.

namespace trainyard {

/// The message continues a sentence: "is not valid JSON near ...".
class JsonRowError : public InputError {
 public:
  JsonRowError(const std::string& problem, std::size_t offset) : InputError(problem), offset_(offset) {}

  [[nodiscard]] std::size_t offset() const { return offset_; }

 private:
  std::size_t offset_;
};

enum class Decimals : std::uint8_t {
  kAsNumbers,
  kAsWritten,  ///< Keeps decimals in fields and message contents as text, so that 2.50 does not become 2.5.
};

/// Python's NaN and Infinity become null. Throws JsonRowError, also for too much nesting or too many fields.
Json parse_row_json(std::string_view text, Decimals decimals);

/// Returns a JSON object that parse_row_json() accepts as one line of strict JSON. Its numbers and strings keep their
/// spelling, which parsing and printing them would lose.
std::string as_json_line(std::string_view object);

}  // namespace trainyard
