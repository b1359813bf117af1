#pragma once

#include <string>

#include "text/jinja/value.h"

// Jinja's built-in filters and tests.

namespace trainyard::jinja {

/// `subject | name(arguments)`. Throws Error, naming an unsupported filter.
Value apply_filter(const std::string& name, const Value& subject, const Arguments& arguments);

/// `subject is name(arguments)`. Throws Error, naming an unsupported test.
bool apply_test(const std::string& name, const Value& subject, const Arguments& arguments);

}  // namespace trainyard::jinja
