#pragma once

#include <string>

namespace trainyard {

/// The end of a command's help, such as that of "queue add". Empty for a command that people do not type.
std::string examples_of(const std::string& command);

}  // namespace trainyard
