#pragma once

#include <string>

namespace trainyard {

/// Returns the examples that end the help of a command such as "queue add". Empty for an internal command.
std::string usage_examples(const std::string& command);

}  // namespace trainyard
