#pragma once

#include <string>

#include "text/jinja/value.h"

namespace trainyard::jinja {

/// `subject | name(arguments)`. Throws Error, naming a filter that we lack.
Value apply_filter(const std::string& name, const Value& subject, const Arguments& arguments);

/// `subject is name(arguments)`. Throws Error, naming a test that we lack.
bool apply_test(const std::string& name, const Value& subject, const Arguments& arguments);

}  // namespace trainyard::jinja
