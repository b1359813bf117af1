#pragma once

#include <string_view>

#include "text/jinja/syntax.h"

namespace trainyard::jinja {

/// Throws Error, with the line of any syntax that is wrong or that we lack.
Block parse(std::string_view source);

}  // namespace trainyard::jinja
