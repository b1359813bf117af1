#include "plan/stages.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "base/error.h"

namespace trainyard {
namespace {

/// Fills stages greedily from the last, which holds the fewest micro-batches at once, and leaves at least one block for
/// each earlier stage. Only the first stage can exceed `limit`, unless a single block does.
std::vector<Stage> fill_stages(const std::vector<BlockCost>& costs, std::size_t count, std::int64_t limit) {
  std::vector<Stage> stages(count);
  std::size_t end = costs.size();
  for (std::size_t stage = count - 1; stage > 0; --stage) {
    std::size_t first = end - 1;
    for (std::int64_t load = costs[first].multiply_adds; first > stage; --first) {
      load += costs[first - 1].multiply_adds;
      if (load > limit) break;
    }
    stages[stage] = {first, end};
    end = first;
  }
  stages.front() = {0, end};
  return stages;
}

std::int64_t load_of(const std::vector<BlockCost>& costs, Stage stage) {
  std::int64_t load = 0;
  for (std::size_t block = stage.first; block < stage.end; ++block) load += costs[block].multiply_adds;
  return load;
}

std::vector<Stage> balance(const std::vector<BlockCost>& costs, std::size_t count) {
  std::int64_t low = std::ranges::max(costs, {}, &BlockCost::multiply_adds).multiply_adds;
  std::int64_t high = load_of(costs, {0, costs.size()});
  while (low < high) {
    const std::int64_t limit = std::midpoint(low, high);
    if (load_of(costs, fill_stages(costs, count, limit).front()) <= limit) {
      high = limit;
    } else {
      low = limit + 1;
    }
  }
  return fill_stages(costs, count, low);
}

}  // namespace

std::vector<Stage> cut_into_stages(const std::vector<BlockCost>& costs, const ParallelSettings& parallel) {
  const std::int64_t blocks = std::ssize(costs);
  if (parallel.stages() > blocks) {
    throw SettingError("parallel.pipeline",
                       fmt::format("Each stage needs a block, and this model has {0}. Use {0} or fewer.", blocks));
  }
  const std::vector<std::int64_t>& sizes = parallel.stage_blocks;
  if (sizes.empty() || parallel.stages() == 1) return balance(costs, parallel.stages());

  if (std::ssize(sizes) != parallel.stages() || std::reduce(sizes.begin(), sizes.end()) != blocks) {
    throw SettingError("parallel.stage_blocks",
                       fmt::format("Give {} numbers, one for each stage, that add up to the model's {} blocks.",
                                   parallel.stages(), blocks));
  }
  std::vector<Stage> stages;
  for (const std::int64_t size : sizes) {
    const std::size_t first = stages.empty() ? 0 : stages.back().end;
    stages.push_back({first, first + size});
  }
  return stages;
}

}  // namespace trainyard
