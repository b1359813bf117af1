#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace trainyard {

/// The set of steps in data.skip_steps. Each item is a step ("120") or an inclusive range ("120-130").
class StepRanges {
 public:
  /// Throws SettingError for a malformed item.
  explicit StepRanges(const std::vector<std::string>& words);

  [[nodiscard]] bool contains(std::int64_t step) const;

 private:
  std::vector<std::pair<std::int64_t, std::int64_t>> ranges_;
};

}  // namespace trainyard
