#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace trainyard {

/// Steps as data.skip_steps names them: "120", or "120-130" with both ends.
class StepRanges {
 public:
  /// Throws SettingError.
  explicit StepRanges(const std::vector<std::string>& words);

  [[nodiscard]] bool contains(std::int64_t step) const;

 private:
  std::vector<std::pair<std::int64_t, std::int64_t>> ranges_;
};

}  // namespace trainyard
