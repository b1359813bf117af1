#pragma once

#include <ctime>
#include <string>

#include "text/jinja/syntax.h"

namespace trainyard::jinja {

/// Renders a parsed template as transformers renders a chat template, within bounds on steps, depth and size.
/// Throws Refusal where the template raises an exception, and otherwise Error with the line.
std::string render(const Block& program, const Entries& variables, std::time_t now);

}  // namespace trainyard::jinja
