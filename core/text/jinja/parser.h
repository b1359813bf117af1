#pragma once

#include <string_view>

#include "text/jinja/syntax.h"

namespace trainyard::jinja {

/// Parses a template. Throws Error, with the line number, for invalid or unsupported syntax.
Block parse(std::string_view source);

}  // namespace trainyard::jinja
