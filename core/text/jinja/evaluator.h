#pragma once

#include <ctime>
#include <string>

#include "text/jinja/syntax.h"

namespace trainyard::jinja {

/// Renders a parsed template as transformers renders a chat template, with limits on steps, depth and size. Throws
/// RaisedException if the template calls raise_exception(), and Error with a line number for anything else.
std::string render(const Block& program, const Entries& variables, std::time_t now);

}  // namespace trainyard::jinja
