#pragma once

#include <map>
#include <string>

namespace trainyard::text {

/// The chat templates in resources/templates by name, embedded at build time.
const std::map<std::string, std::string>& built_in_templates();

}  // namespace trainyard::text
