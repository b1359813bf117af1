#include "plan/gathers.h"

#include <algorithm>
#include <deque>
#include <set>

namespace trainyard {
namespace {

/// A "use" is the index of a block action among the list's block actions.
class GatherScheduler {
 public:
  GatherScheduler(const Actions& work, const Plan& plan, const OffloadPlan& offload_plan)
      : plan_(plan), cache_bytes_(offload_plan.cache_bytes), uses_left_(plan.chunks.size()) {
    for (const Action& action : work) {
      if (!is_on_block(action.kind)) continue;
      std::vector<std::size_t>& needed = needs_.emplace_back();
      for (const std::size_t chunk : plan.block_chunks[action.target]) {
        if (!is_gathered(plan, offload_plan.shard_devices[chunk])) continue;
        needed.push_back(chunk);
        uses_left_[chunk].push_back(needs_.size() - 1);
      }
    }
    // Padding, so that looking ahead never runs past the end.
    needs_.resize(needs_.size() + 2);
  }

  Actions schedule(const Actions& work) && {
    std::size_t use = 0;
    for (const Action& action : work) {
      if (!is_on_block(action.kind)) {
        actions_.push_back(action);
        continue;
      }
      prefetch_for(use);
      actions_.push_back(action);
      for (const std::size_t chunk : needs_[use]) {
        uses_left_[chunk].pop_front();
        if (uses_left_[chunk].empty()) release(chunk);
      }
      evict_for(++use);
    }
    return std::move(actions_);
  }

 private:
  [[nodiscard]] std::set<std::size_t> wanted_at(std::size_t use) const {
    std::set wanted(needs_[use].begin(), needs_[use].end());
    wanted.insert(needs_[use + 1].begin(), needs_[use + 1].end());
    return wanted;
  }

  void prefetch_for(std::size_t use) {
    for (const std::size_t ahead : {use, use + 1}) {
      for (const std::size_t chunk : needs_[ahead]) {
        if (!present_.insert(chunk).second) continue;
        actions_.push_back({ActionKind::kStartGather, chunk});
        in_flight_.insert(chunk);
        present_bytes_ += plan_.chunks[chunk].weight_bytes();
      }
    }
    for (const std::size_t chunk : needs_[use]) {
      if (in_flight_.erase(chunk) > 0) actions_.push_back({ActionKind::kFinishGather, chunk});
    }
  }

  void evict_for(std::size_t use) {
    std::int64_t incoming_bytes = 0;
    for (const std::size_t chunk : wanted_at(use)) {
      if (!present_.contains(chunk)) incoming_bytes += plan_.chunks[chunk].weight_bytes();
    }
    const auto next_use = [&](std::size_t chunk) { return uses_left_[chunk].front(); };
    while (!present_.empty() && present_bytes_ + incoming_bytes > cache_bytes_) {
      const std::size_t farthest = std::ranges::max(present_, {}, next_use);
      if (next_use(farthest) <= use + 1) return;
      release(farthest);
    }
  }

  void release(std::size_t chunk) {
    actions_.push_back({ActionKind::kRelease, chunk});
    present_.erase(chunk);
    present_bytes_ -= plan_.chunks[chunk].weight_bytes();
  }

  const Plan& plan_;
  std::int64_t cache_bytes_;
  std::vector<std::vector<std::size_t>> needs_;     ///< Chunks by use.
  std::vector<std::deque<std::size_t>> uses_left_;  ///< Uses by chunk.
  std::set<std::size_t> present_;                   ///< Includes the chunks in flight.
  std::set<std::size_t> in_flight_;
  std::int64_t present_bytes_ = 0;
  Actions actions_;
};

}  // namespace

Actions with_gathers(Actions work, const Plan& plan, const OffloadPlan& offload_plan) {
  if (!plan.sharding.weights) return work;
  return GatherScheduler(work, plan, offload_plan).schedule(work);
}

}  // namespace trainyard
