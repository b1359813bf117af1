#include "plan/chunk_layout.h"

#include <array>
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
};

std::vector<GroupUse> groups_by_first_use(const ModelSpec& model) {
  std::vector<GroupUse> uses;
  std::map<TensorId, std::size_t> seen;
  for (std::size_t block = 0; block < model.blocks.size(); ++block) {
    for (const TensorGroup& group : model.blocks[block]) {
      const auto [entry, is_new] = seen.try_emplace(group.front(), uses.size());
      if (is_new) {
        std::int64_t elements = 0;
        for (const TensorId tensor : group) elements += model.tensors[tensor].elements();
        uses.push_back({group, round_up(elements, kAlignment), block});
      }
      uses[entry->second].last_block = block;
    }
  }
  return uses;
}

ChunkSpec place_groups(const ModelSpec& model, std::vector<GroupUse> groups, Precision precision, std::int64_t ranks) {
  const TensorSpec& any = model.tensors[groups.front().tensors.front()];
  ChunkSpec chunk{.trained = any.trained,
                  .precision = any.adapter ? Precision::kFp32 : precision,
                  .first_block = groups.front().first_block,
                  .last_block = groups.back().last_block};
  const auto decays = [&](const GroupUse& group) { return model.tensors[group.tensors.front()].decays(); };
  std::ranges::sort(groups, {},
                    [&](const GroupUse& group) { return std::pair(!decays(group), group.tensors.front()); });
  for (const GroupUse& group : groups) {
    std::int64_t offset = chunk.elements;
    for (const TensorId tensor : group.tensors) {
      chunk.contents.push_back({tensor, {offset, offset + model.tensors[tensor].elements()}});
      offset = chunk.contents.back().range.end;
    }
    chunk.elements += group.elements;
    if (decays(group)) chunk.decayed_elements = chunk.elements;
  }
  chunk.elements = round_up(chunk.elements, kAlignment * ranks);
  return chunk;
}

}  // namespace

Sharding Sharding::for_stage(std::int64_t zero, std::int64_t ranks) {
  constexpr std::array kStages = {
      Sharding{.optimizer = false, .gradients = false},
      Sharding{.optimizer = true, .gradients = false},
      Sharding{.optimizer = true, .gradients = true},
  };
  Sharding sharding = kStages.at(ranks == 1 ? 0 : zero);
  sharding.ranks = ranks;
  return sharding;
}

std::vector<ChunkSpec> lay_out_chunks(const ModelSpec& model, Precision precision, std::int64_t chunk_elements,
                                      std::int64_t ranks) {
  struct Draft {
    std::vector<GroupUse> groups;
    std::int64_t elements = 0;
  };
  std::vector<Draft> drafts;
  // For each kind of tensor (trained, adapter), the draft that is being filled.
  std::map<std::pair<bool, bool>, std::optional<std::size_t>> filling;
  for (const GroupUse& group : groups_by_first_use(model)) {
    if (group.first_block != group.last_block) {
      drafts.push_back({{group}});
      continue;
    }
    const TensorSpec& tensor = model.tensors[group.tensors.front()];
    auto& open = filling[{tensor.trained, tensor.adapter}];
    if (!open || drafts[*open].elements + group.elements > chunk_elements) {
      open = drafts.size();
      drafts.emplace_back();
    }
    drafts[*open].groups.push_back(group);
    drafts[*open].elements += group.elements;
  }

  std::vector<ChunkSpec> chunks;
  chunks.reserve(drafts.size());
  for (Draft& draft : drafts) chunks.push_back(place_groups(model, std::move(draft.groups), precision, ranks));
  return chunks;
}

}  // namespace trainyard
