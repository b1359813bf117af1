#pragma once

#include <cstdint>
#include <exception>
#include <iosfwd>
#include <string>

#include "base/error.h"

// Coloured text, and the printing of the error that ends a program.

namespace trainyard {

/// The values are ANSI colour codes.
enum class Colour : std::uint8_t { kRed = 31, kGreen = 32, kYellow = 33 };

/// Text that prints in colour on a terminal that supports it, unless NO_COLOR is set.
struct Coloured {
  std::string text;
  Colour colour;
};
std::ostream& operator<<(std::ostream& stream, const Coloured& coloured);

/// Prints the error on standard error: in colour on a terminal, or as a JSON line (base/messages.h).
void report_error(const ErrorInfo& error);
/// Prints the error, and returns the exit status for it.
int report_error(const std::exception& error);

}  // namespace trainyard
