#include "terminal/report.h"

#include <fmt/format.h>
#include <unistd.h>

#include <iostream>

#include "base/error.h"
#include "base/system.h"

namespace trainyard {

std::string coloured(const std::string& text, Colour colour, int descriptor) {
  if (::isatty(descriptor) != 1 || environment("NO_COLOR") || environment("TERM") == "dumb") return text;
  return fmt::format("\x1b[{}m{}\x1b[0m", static_cast<int>(colour), text);
}

int report_error(const std::exception& error) {
  std::cerr << coloured("error:", Colour::kRed, STDERR_FILENO) << " " << error.what() << "\n";
  return dynamic_cast<const InputError*>(&error) != nullptr ? kExitBadInput : kExitFailed;
}

}  // namespace trainyard
