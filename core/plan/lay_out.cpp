#include "plan/lay_out.h"

#include <algorithm>
#include <utility>

namespace trainyard {

void lay_out(Plan& plan, const ParallelSettings& parallel) {
  plan.costs = block_costs(plan.model, plan.precision, plan.device.backend);
  plan.stages = cut_into_stages(plan.costs, parallel);
  const std::int64_t size = parallel.chunk_size ? *parallel.chunk_size : search_chunk_size(plan.model, plan.stages);
  plan.chunks = lay_out_chunks(plan.model, plan.stages, plan.precision, size, plan.sharding.ranks);

  std::vector<std::size_t> chunk_of(plan.model.tensors.size());
  for (std::size_t chunk = 0; chunk < plan.chunks.size(); ++chunk) {
    for (const ChunkSlot& slot : plan.chunks[chunk].contents) chunk_of[slot.tensor] = chunk;
  }
  for (const BlockTensors& block : plan.model.blocks) {
    std::vector<std::size_t>& used = plan.block_chunks.emplace_back();
    for (const TensorGroup& group : block) {
      if (std::ranges::count(used, chunk_of[group.front()]) == 0) used.push_back(chunk_of[group.front()]);
    }
  }
}

Plan lay_out_frozen(ModelSpec model, Precision precision, const RankDevice& device, const ParallelSettings& parallel) {
  Plan plan{.model = std::move(model),
            .precision = precision,
            .device = device,
            .sharding = {.ranks = parallel.ranks.value_or(1) / parallel.stages()}};
  for (TensorSpec& tensor : plan.model.tensors) tensor.trained = false;
  lay_out(plan, parallel);
  return plan;
}

}  // namespace trainyard
