#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace trainyard {

/// What a MooER training config means in Trainyard's settings.
struct MooerConfig {
  std::vector<std::string> overrides;  ///< "key=value"
  std::vector<std::string> notices;    ///< They name each field that has no effect here.

  /// Runs nothing. The fields that stand for the `stated` keys are passed over, so those need not be literals. Throws
  /// FileError, naming the field, for what cannot be read or would train differently here.
  static MooerConfig parse(std::string_view text, const std::filesystem::path& file,
                           const std::set<std::string>& stated);
};

}  // namespace trainyard
