#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace trainyard {

/// A MooER training config, translated into Trainyard's settings.
struct MooerConfig {
  std::vector<std::string> overrides;  ///< "key=value"
  std::vector<std::string> notices;    ///< List the fields that Trainyard ignores.

  /// Parses the config without executing it. Fields that correspond to `explicit_keys` are skipped, so they need not be
  /// literals. Throws FileError, naming the field, if it cannot be read or Trainyard would train differently.
  static MooerConfig parse(std::string_view text, const std::filesystem::path& file,
                           const std::set<std::string>& explicit_keys);
};

}  // namespace trainyard
