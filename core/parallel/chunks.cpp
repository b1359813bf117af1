#include "parallel/chunks.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/zeros.h>

#include <set>
#include <utility>

namespace trainyard {

void Chunk::fill(const Tensor& buffer, Range covered, const TensorSource& source) const {
  // Bounds the host memory that loading takes, however large a tensor is.
  constexpr std::int64_t kPieceElements = 1 << 22;
  for (const ChunkSlot& slot : spec.contents) {
    const Range wanted = slot.range.overlap(covered);
    for (std::int64_t begin = wanted.begin; begin < wanted.end; begin += kPieceElements) {
      const Range piece = wanted.overlap({begin, begin + kPieceElements});
      part_of(buffer, piece.relative_to(covered.begin)).copy_(source(slot.tensor, piece.relative_to(slot.range.begin)));
    }
  }
}

Chunks::Chunks(const Plan& plan, const Mesh& mesh) : plan_(plan), mesh_(mesh), weights_(plan.model.tensors.size()) {
  for (const ChunkSpec& spec : plan.chunks) chunks_.push_back(allocate(spec));
  find_views();
  for (std::size_t index = 0; index < chunks_.size(); ++index) bind(index);
}

Chunk Chunks::allocate(const ChunkSpec& spec) const {
  const auto fp32 = at::TensorOptions(mesh_.device).dtype(at::kFloat);
  Chunk chunk{.spec = spec, .weights = at::zeros({spec.elements}, fp32.dtype(scalar_type(spec.precision)))};
  if (!spec.trained) return chunk;

  const Sharding& sharding = plan_.sharding;
  chunk.owned = sharding.optimizer ? spec.shard(mesh_.data.rank(), sharding.ranks) : Range{0, spec.elements};
  const bool own_masters = spec.precision != Precision::kFp32;
  chunk.master = own_masters ? at::zeros({chunk.owned.size()}, fp32) : part_of(chunk.weights, chunk.owned);
  if (sharding.gradients) {
    chunk.gradient = at::empty({chunk.owned.size()}, fp32);
  } else {
    chunk.whole_gradient = at::empty({spec.elements}, fp32);
    chunk.gradient = part_of(chunk.whole_gradient, chunk.owned);
  }
  return chunk;
}

void Chunks::find_views() {
  std::set<TensorId> first_tensors;
  for (const BlockTensors& block : plan_.model.blocks) {
    for (const TensorGroup& group : block) first_tensors.insert(group.front());
  }
  for (const ChunkSpec& spec : plan_.chunks) {
    std::vector<View>& views = views_.emplace_back();
    for (const ChunkSlot& slot : spec.contents) {
      const std::vector<std::int64_t>& shape = plan_.model.tensors[slot.tensor].shape;
      if (first_tensors.contains(slot.tensor)) {
        views.push_back({slot.tensor, slot.range, shape});
      } else {
        // A later member of a group follows the one before it, and adds its rows.
        views.back().range.end = slot.range.end;
        views.back().shape.front() += shape.front();
      }
    }
  }
}

void Chunks::bind(std::size_t index) {
  const Chunk& chunk = chunks_[index];
  for (const View& view : views_[index]) {
    const auto in = [&](const Tensor& flat) {
      return flat.defined() ? part_of(flat, view.range).view(view.shape) : flat;
    };
    weights_[view.first_tensor] = {in(chunk.weights), in(chunk.whole_gradient), chunk.spec.trained};
  }
}

std::vector<Chunk*> Chunks::trained() {
  std::vector<Chunk*> found;
  for (Chunk& chunk : chunks_) {
    if (chunk.spec.trained) found.push_back(&chunk);
  }
  return found;
}

void Chunks::load(const TensorSource& source) {
  for (const Chunk& chunk : chunks_) {
    chunk.fill(chunk.weights, {0, chunk.spec.elements}, source);
    if (chunk.spec.trained && !chunk.master.is_alias_of(chunk.weights)) chunk.fill(chunk.master, chunk.owned, source);
  }
}

void Chunks::begin_step() {
  if (!plan_.sharding.gradients) return;
  for (const Chunk* chunk : trained()) chunk->gradient.zero_();
}

void Chunks::open_gradient(std::size_t index) {
  Chunk& chunk = chunks_[index];
  if (plan_.sharding.gradients) {
    chunk.whole_gradient = at::empty({chunk.spec.elements}, chunk.gradient.options());
    bind(index);
  }
  chunk.whole_gradient.zero_();
}

void Chunks::start_reduce(std::size_t index) {
  Chunk& chunk = chunks_[index];
  chunk.reduction = plan_.sharding.optimizer ? mesh_.data.reduce_scatter(chunk.whole_gradient)
                                             : mesh_.data.all_reduce(chunk.whole_gradient);
}

void Chunks::finish_reduce(std::size_t index) {
  Chunk& chunk = chunks_[index];
  std::exchange(chunk.reduction, nullptr)();
  if (!plan_.sharding.gradients) return;
  chunk.gradient.add_(part_of(chunk.whole_gradient, chunk.owned));
  chunk.whole_gradient.reset();
  bind(index);
}

void Chunks::spread_masters() {
  std::vector<Completion> gathers;
  for (const Chunk* chunk : trained()) {
    if (!chunk->master.is_alias_of(chunk->weights)) part_of(chunk->weights, chunk->owned).copy_(chunk->master);
    if (plan_.sharding.optimizer) gathers.push_back(mesh_.data.all_gather(chunk->weights));
  }
  for (const Completion& wait : gathers) wait();
}

}  // namespace trainyard
