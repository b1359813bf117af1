#pragma once

#include <iosfwd>
#include <string_view>

// All that the programs print goes through std::cout and std::cerr, so it is escaped there and no command has to.

namespace trainyard {

/// From now on both streams pass through an Escaper. A program calls this first.
void escape_standard_streams();

/// For a command whose output is data, such as a model's text or a path: a file or a pipe gets it as it is.
void keep_redirected_output_exact();

/// Throws std::runtime_error if any of standard output was not written.
void finish_output();

/// Whether `stream`, one of the two, goes to a terminal that obeys control sequences.
bool obeys_controls(const std::ostream& stream);

/// The only way past the escaping, for the program's own colours and cursor movements.
void write_control(const std::ostream& stream, std::string_view sequence);

}  // namespace trainyard
