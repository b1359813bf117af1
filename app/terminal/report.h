#pragma once

#include <cstdint>
#include <exception>
#include <string>

namespace trainyard {

/// The values are the terminal's.
enum class Colour : std::uint8_t { kRed = 31, kGreen = 32, kYellow = 33 };

/// `text` in that colour if `descriptor` is a terminal that has colours and NO_COLOR is not set, and otherwise as it
/// is.
std::string coloured(const std::string& text, Colour colour, int descriptor);

/// Prints the error, and returns the exit status that fits it.
int report_error(const std::exception& error);

}  // namespace trainyard
