#include "terminal/report.h"

#include <fmt/format.h>

#include <iostream>

#include "base/messages.h"
#include "base/system.h"
#include "terminal/streams.h"

namespace trainyard {

std::ostream& operator<<(std::ostream& stream, const Coloured& coloured) {
  if (!supports_ansi(stream) || environment("NO_COLOR")) return stream << coloured.text;
  write_control(stream, fmt::format("\x1b[{}m", static_cast<int>(coloured.colour)));
  stream << coloured.text;
  write_control(stream, "\x1b[0m");
  return stream;
}

void report_error(const ErrorInfo& error) {
  if (prints_json_messages()) {
    print_error(error);
  } else {
    std::cerr << Coloured{"error:", Colour::kRed} << " " << error.message << "\n";
  }
}

int report_error(const std::exception& error) {
  report_error(error_info(error));
  return dynamic_cast<const InputError*>(&error) != nullptr ? kExitBadInput : kExitFailed;
}

}  // namespace trainyard
