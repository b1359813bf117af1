#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "text/jinja/value.h"

// The Python methods that templates call on strings, lists and dictionaries.

namespace trainyard::jinja {

/// The method of a Python string, list or dictionary, bound to `owner`.
std::optional<Value> find_method(const Value& owner, std::string_view name);

/// Throws Error if there is no such method.
Value call_method(const Value& owner, const std::string& name, const Arguments& arguments = {});

/// Converts the items to strings and joins them.
std::string join(const Values& items, std::string_view separator);

}  // namespace trainyard::jinja
