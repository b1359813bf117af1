#pragma once

#include <cstdint>
#include <exception>
#include <iosfwd>
#include <string>

namespace trainyard {

/// The values are the terminal's.
enum class Colour : std::uint8_t { kRed = 31, kGreen = 32, kYellow = 33 };

/// Prints in its colour on a terminal that has colours, unless NO_COLOR is set.
struct Coloured {
  std::string text;
  Colour colour;
};
std::ostream& operator<<(std::ostream& stream, const Coloured& coloured);

/// Prints the error, and returns the exit status that fits it.
int report_error(const std::exception& error);

}  // namespace trainyard
