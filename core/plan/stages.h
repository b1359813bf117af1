#pragma once

#include <cstdint>
#include <vector>

#include "model/costs/block_costs.h"
#include "recipe/parallel_settings.h"

namespace trainyard {

/// A pipeline stage: the blocks from `first` up to `end`. Without a pipeline, one stage has them all.
struct Stage {
  std::size_t first = 0;
  std::size_t end = 0;

  [[nodiscard]] bool holds(std::size_t block) const { return first <= block && block < end; }
  bool operator==(const Stage&) const = default;
};

/// As parallel.stage_blocks says, or else so that the slowest stage is as fast as can be. Throws SettingError.
std::vector<Stage> cut_into_stages(const std::vector<BlockCost>& costs, const ParallelSettings& parallel);

}  // namespace trainyard
