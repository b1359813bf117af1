#pragma once

#include <string>

namespace trainyard {

/// Returns the examples that end the help of a command such as "queue add". Empty for an internal command.
std::string examples_of(const std::string& command);

}  // namespace trainyard
