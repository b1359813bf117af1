#pragma once

#include <cstdint>
#include <vector>

#include "model/costs/block_costs.h"
#include "recipe/parallel_settings.h"

namespace trainyard {

/// A pipeline stage: the blocks in [first, end). Without a pipeline, one stage holds every block.
struct Stage {
  std::size_t first = 0;
  std::size_t end = 0;

  [[nodiscard]] bool holds(std::size_t block) const { return first <= block && block < end; }
  bool operator==(const Stage&) const = default;
};

/// Splits the blocks as parallel.stage_blocks says, or else to minimize the slowest stage's FLOPs. Throws SettingError.
std::vector<Stage> cut_into_stages(const std::vector<BlockCost>& costs, const ParallelSettings& parallel);

}  // namespace trainyard
