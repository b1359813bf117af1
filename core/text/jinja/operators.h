#pragma once

#include <string_view>

#include "text/jinja/value.h"

// Jinja's operators, with Python's semantics.

namespace trainyard::jinja {

/// `symbol` is one of + - * / // % ** ~.
Value calculate(std::string_view symbol, const Value& left, const Value& right);
/// `symbol` is one of == != < <= > >=, "in" and "not in".
bool compare(std::string_view symbol, const Value& left, const Value& right);
bool less_than(const Value& left, const Value& right);
/// Entries with equal keys stay in their order, as in Python.
Entries sorted_by_key(const Entries& entries, bool descending);

/// `owner.name`, which prefers a method to an entry.
Value attribute(const Value& owner, const std::string& name);
/// `owner[key]`, which prefers an entry to a method.
Value item(const Value& owner, const Value& key);
/// `owner[start:stop:step]`, with none for a part that is left out.
Value slice(const Value& owner, const Value& start, const Value& stop, const Value& step);

}  // namespace trainyard::jinja
