#include "plan/chunk_layout.h"

#include <limits>
#include <map>
#include <optional>
#include <utility>

namespace trainyard {
namespace {

// Groups and shards start on a boundary that suits vector loads and tensor cores.
constexpr std::int64_t kAlignment = 64;

std::int64_t round_up(std::int64_t value, std::int64_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

struct GroupUse {
  TensorGroup tensors;
  std::int64_t elements = 0;
  std::size_t first_block = 0;
  std::size_t last_block = 0;

  [[nodiscard]] bool is_tied() const { return first_block != last_block; }
};

std::vector<GroupUse> groups_by_first_use(const ModelSpec& model) {
  std::vector<GroupUse> uses;
  std::map<TensorId, std::size_t> seen;
  for (std::size_t block = 0; block < model.blocks.size(); ++block) {
    for (const TensorGroup& group : model.blocks[block]) {
      const auto [entry, is_new] = seen.try_emplace(group.front(), uses.size());
      if (is_new) {
        std::int64_t elements = 0;
        for (const TensorId tensor : group) elements += model.tensors[tensor].stored_elements();
        uses.push_back({group, round_up(elements, kAlignment), block});
      }
      uses[entry->second].last_block = block;
    }
  }
  return uses;
}

ChunkSpec place_groups(const ModelSpec& model, std::vector<const GroupUse*> groups, Precision precision,
                       std::int64_t ranks) {
  const TensorSpec& any = model.tensors[groups.front()->tensors.front()];
  ChunkSpec chunk{.trained = any.trained,
                  .precision = any.is_stored_in_32_bits() ? Precision::kFp32 : precision,
                  .first_block = groups.front()->first_block,
                  .last_block = groups.back()->last_block};
  const auto decays = [&](const GroupUse* group) { return model.tensors[group->tensors.front()].decays(); };
  std::ranges::sort(groups, {},
                    [&](const GroupUse* group) { return std::pair(!decays(group), group->tensors.front()); });
  for (const GroupUse* group : groups) {
    std::int64_t offset = chunk.elements;
    for (const TensorId tensor : group->tensors) {
      chunk.contents.push_back({tensor, {offset, offset + model.tensors[tensor].stored_elements()}});
      offset = chunk.contents.back().range.end;
    }
    chunk.elements += group->elements;
    if (decays(group)) chunk.decayed_elements = chunk.elements;
  }
  chunk.elements = round_up(chunk.elements, kAlignment * ranks);
  return chunk;
}

struct Bucket {
  std::vector<const GroupUse*> groups;
  std::int64_t elements = 0;
};

std::vector<Bucket> fill_buckets(const ModelSpec& model, const std::vector<GroupUse>& groups,
                                 const std::vector<Stage>& stages, std::int64_t chunk_elements) {
  std::vector<Bucket> buckets;
  // The open bucket for each kind of tensor: (trained, stored in 32 bits).
  std::map<std::pair<bool, bool>, std::optional<std::size_t>> filling;
  auto stage = stages.begin();
  for (const GroupUse& group : groups) {
    for (; !stage->holds(group.first_block); ++stage) filling.clear();
    if (group.is_tied() || group.elements > chunk_elements) {
      buckets.push_back({{&group}, group.elements});
      continue;
    }
    const TensorSpec& tensor = model.tensors[group.tensors.front()];
    auto& open = filling[{tensor.trained, tensor.is_stored_in_32_bits()}];
    if (!open || buckets[*open].elements + group.elements > chunk_elements) {
      open = buckets.size();
      buckets.emplace_back();
    }
    buckets[*open].groups.push_back(&group);
    buckets[*open].elements += group.elements;
  }
  return buckets;
}

}  // namespace

Sharding Sharding::for_stage(std::int64_t zero, std::int64_t ranks, Placement placement) {
  if (ranks == 1 && placement == Placement::kDevice) return {};
  return {.ranks = ranks, .optimizer = zero >= 1, .gradients = zero >= 2, .weights = zero >= 3};
}

std::vector<ChunkSpec> lay_out_chunks(const ModelSpec& model, const std::vector<Stage>& stages, Precision precision,
                                      std::int64_t chunk_elements, std::int64_t ranks) {
  const std::vector<GroupUse> groups = groups_by_first_use(model);
  std::vector<ChunkSpec> chunks;
  for (const Bucket& bucket : fill_buckets(model, groups, stages, chunk_elements)) {
    chunks.push_back(place_groups(model, bucket.groups, precision, ranks));
  }
  return chunks;
}

std::int64_t search_chunk_size(const ModelSpec& model, const std::vector<Stage>& stages) {
  // Chunks should be small next to the model, since a few are in flight at once, but large enough to saturate the link.
  constexpr std::int64_t kMinChunks = 32;
  constexpr std::int64_t kMinElements = std::int64_t{1} << 16;
  constexpr std::int64_t kLargeEnough = std::int64_t{1} << 24;
  constexpr std::int64_t kCandidates = 64;

  const std::vector<GroupUse> groups = groups_by_first_use(model);
  std::int64_t total = 0;
  for (const GroupUse& group : groups) total += group.elements;
  const std::int64_t min_size = std::clamp(total / kMinChunks, kMinElements, kLargeEnough);

  std::pair best(std::numeric_limits<std::int64_t>::max(), min_size);
  for (std::int64_t candidate = 0; candidate <= kCandidates; ++candidate) {
    const std::int64_t size = round_up(min_size + min_size * candidate / kCandidates, kAlignment);
    std::int64_t waste = 0;
    for (const Bucket& bucket : fill_buckets(model, groups, stages, size)) {
      waste += std::max<std::int64_t>(0, size - bucket.elements);
    }
    best = std::min(best, {waste, size});
  }
  return best.second;
}

}  // namespace trainyard
