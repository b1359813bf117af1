#pragma once

#include <map>
#include <string>

namespace trainyard::text {

/// The files of resources/templates by name, embedded when the library is built.
const std::map<std::string, std::string>& built_in_templates();

}  // namespace trainyard::text
