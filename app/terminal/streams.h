#pragma once

#include <iosfwd>
#include <string_view>

// Escapes control characters in std::cout and std::cerr. All output goes through these two, so no command has to escape
// its own.

namespace trainyard {

/// Makes both streams pass through an Escaper. A program calls this first.
void escape_standard_streams();

/// Turns escaping off for standard output if it is a file or a pipe. For commands that print data, such as generated
/// text or a path.
void keep_redirected_output_exact();

/// Flushes standard output. Throws std::runtime_error if any of it could not be written.
void flush_output();
/// Like flush_output(), after writing any incomplete character. A program calls this last.
void finish_output();

/// Whether `stream`, which is std::cout or std::cerr, goes to a terminal that supports ANSI control sequences.
bool supports_ansi(const std::ostream& stream);

/// Writes a control sequence without escaping it, for the program's own colours and cursor movements.
void write_control(const std::ostream& stream, std::string_view sequence);

}  // namespace trainyard
