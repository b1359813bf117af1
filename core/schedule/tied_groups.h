#pragma once

#include <cstdint>

namespace trainyard {

/// Counts GRPO's groups whose completions all got the same reward, and so taught nothing. It is saved in checkpoints.
struct TiedGroups {
  std::int64_t in_a_row = 0;  ///< The groups since the last step that had an untied one.
  bool has_learned = false;   ///< Some step had an untied group.

  void record_step(std::int64_t groups, bool all_tie) {
    *this = {all_tie ? in_a_row + groups : 0, has_learned || !all_tie};
  }

  /// A run that has learned gets longer, since rare rewards leave long gaps by chance.
  [[nodiscard]] bool should_stop() const { return in_a_row >= (has_learned ? 256 : 64); }
};

}  // namespace trainyard
