#pragma once

#include <ctime>

#include "text/jinja/value.h"

namespace trainyard::jinja {

/// The functions that transformers provides to chat templates; strftime_now() reports `now`.
Entries global_functions(std::time_t now);

/// The `loop` variable of a `for` that has reached `items[index]`.
Value loop_object(const Values& items, std::int64_t index);

}  // namespace trainyard::jinja
