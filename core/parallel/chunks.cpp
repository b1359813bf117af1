#include "parallel/chunks.h"

#include <set>
#include <stdexcept>
#include <utility>

#include "base/activity.h"

namespace trainyard {
namespace {

/// Queues a copy between two buffers of a chunk, unless they are one.
void copy_between(const Tensor& to, const Tensor& from) {
  if (!to.is_alias_of(from)) to.copy_(from, /*non_blocking=*/true);
}

void take_gradient_home(const Chunk& chunk) {
  copy_between(chunk.gradient, part_of(chunk.whole_gradient, chunk.owned));
}

void await_spreading(Chunk& chunk) {
  if (chunk.spreading) std::exchange(chunk.spreading, nullptr)();
}

}  // namespace

void Chunk::fill(const Tensor& buffer, const TensorSource& source) const {
  // Bounds the host memory that loading takes, however large a tensor is.
  constexpr std::int64_t kPieceElements = 1 << 20;
  for (const ChunkSlot& slot : spec.contents) {
    const Range wanted = slot.range.overlap(owned);
    for (std::int64_t begin = wanted.begin; begin < wanted.end; begin += kPieceElements) {
      const Range piece = wanted.overlap({begin, begin + kPieceElements});
      part_of(buffer, piece.relative_to(owned.begin)).copy_(source(slot.tensor, piece.relative_to(slot.range.begin)));
      note_progress();
    }
  }
}

Chunks::Chunks(const Plan& plan, const Mesh& mesh, Residence residence)
    : plan_(plan),
      mesh_(mesh),
      residence_(std::move(residence)),
      device_pool_(Tier::kDevice, mesh.device),
      host_pool_(Tier::kHost, mesh.device),
      weights_(plan.model.tensors.size()) {
  const Stage stage = plan.stages[residence_.stage];
  for (std::size_t index = 0; index < plan.chunks.size(); ++index) {
    const ChunkSpec& spec = plan.chunks[index];
    if (!spec.is_on(stage)) continue;
    const Range shard = spec.shard(mesh.data.rank(), mesh.data.size());
    chunks_[index] = {.spec = spec,
                      .owned = is_sharded(plan, spec) ? shard : Range{0, spec.elements},
                      .counted = stage.holds(spec.first_block) ? shard : Range{shard.begin, shard.begin}};
  }
  find_views();
  device_pool_.set_budget(residence_.budget);
  for (const auto& [index, chunk] : chunks_) settle(index);
}

void Chunks::find_views() {
  std::set<TensorId> first_tensors;
  for (const BlockTensors& block : plan_.model.blocks) {
    for (const TensorGroup& group : block) first_tensors.insert(group.front());
  }
  for (const auto& [index, chunk] : chunks_) {
    std::vector<View>& views = views_[index];
    for (const ChunkSlot& slot : chunk.spec.contents) {
      const std::vector<std::int64_t> shape = plan_.model.tensors[slot.tensor].stored_shape();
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
  const Chunk& chunk = chunks_.at(index);
  for (const View& view : views_.at(index)) {
    const auto in = [&](const Tensor& flat) {
      return flat.defined() ? part_of(flat, view.range).view(view.shape) : flat;
    };
    const TensorSpec& tensor = plan_.model.tensors[view.first_tensor];
    weights_[view.first_tensor] = {in(chunk.weights), in(chunk.whole_gradient), chunk.spec.trained,
                                   tensor.quantized ? tensor.shape.back() : 0};
  }
}

void Chunks::settle(std::size_t index) {
  Chunk& chunk = chunks_.at(index);
  const ChunkSpec& spec = chunk.spec;
  const at::ScalarType type = scalar_type(spec.precision);
  chunk.home = residence_.homes[index];
  const bool on_host = chunk.home == Tier::kHost;

  // A buffer is a view of `whole` where that is defined and at its home. What it held before was on the host.
  const auto place = [&](Tensor& buffer, at::ScalarType element, const Tensor& whole) {
    Tensor placed = whole.defined() && !on_host
                        ? part_of(whole, chunk.owned)
                        : (on_host ? host_pool_ : device_pool_).take(chunk.owned.size(), element).zero_();
    if (buffer.defined()) {
      placed.copy_(buffer);
      host_pool_.give_back(buffer);
    }
    buffer = std::move(placed);
  };

  if (!is_gathered(plan_, chunk.home) && !chunk.weights.defined()) {
    chunk.weights = device_pool_.take(spec.elements, type).zero_();
  }
  place(chunk.shard, type, chunk.weights);
  if (spec.trained) {
    if (!plan_.sharding.gradients && !chunk.whole_gradient.defined()) {
      chunk.whole_gradient = device_pool_.take(spec.elements, at::kFloat);
    }
    place(chunk.gradient, at::kFloat, chunk.whole_gradient);
    if (type == at::kFloat) {
      chunk.master = chunk.shard;
    } else {
      place(chunk.master, at::kFloat, {});
    }
    chunk.moments.resize(plan_.moments);
    for (Tensor& moment : chunk.moments) place(moment, scalar_type(plan_.moment_precision), {});
  }
  bind(index);
}

std::vector<Chunk*> Chunks::trained() {
  std::vector<Chunk*> found;
  for (auto& [index, chunk] : chunks_) {
    if (chunk.spec.trained) found.push_back(&chunk);
  }
  return found;
}

ChunkUsage Chunks::usage() const {
  return {device_pool_.live_bytes(), device_pool_.peak_bytes(), host_pool_.peak_bytes(), gathered_bytes_};
}

void Chunks::load(const TensorSource& source) {
  if (!backend_of(mesh_.device).holds_values) return;
  for (const auto& [index, chunk] : chunks_) chunk.fill(chunk.spec.trained ? chunk.master : chunk.shard, source);
  for (Chunk* chunk : trained()) {
    if (chunk->has_rounded_shard()) chunk->shard.copy_(chunk->master);
    spread_shard(*chunk);
  }
  finish_spreading();
}

void Chunks::move_to(Residence residence) {
  for (Chunk* chunk : trained()) await_spreading(*chunk);
  synchronize(mesh_.device);
  residence_ = std::move(residence);
  device_pool_.set_budget(residence_.budget);
  for (const auto& [index, chunk] : chunks_) {
    if (chunk.home == residence_.homes[index]) continue;
    if (chunk.home == Tier::kDevice) throw std::logic_error("A chunk's home cannot move back to the host.");
    settle(index);
  }
}

void Chunks::perform(const Action& action) {
  Chunk& chunk = chunks_.at(action.target);
  switch (action.kind) {
    case ActionKind::kStartGather:
      chunk.weights = device_pool_.take(chunk.spec.elements, chunk.shard.scalar_type());
      chunk.gathering = start_filling(chunk);
      gathered_bytes_ += chunk.spec.weight_bytes();
      return;
    case ActionKind::kFinishGather:
      std::exchange(chunk.gathering, nullptr)();
      break;
    case ActionKind::kRelease:
      device_pool_.give_back(chunk.weights);
      break;
    case ActionKind::kOpenGradient:
      open_gradient(chunk, action.micro_batch > 0);
      break;
    case ActionKind::kStartReduce:
      chunk.reduction = start_reducing(chunk);
      return;
    case ActionKind::kFinishReduce:
      std::exchange(chunk.reduction, nullptr)();
      if (plan_.sharding.gradients) device_pool_.give_back(chunk.whole_gradient);
      if (plan_.reduces_in_bf16) device_pool_.give_back(chunk.sent_gradient);
      break;
    case ActionKind::kSumTied:
      mesh_.ends.all_reduce(part_of(chunk.whole_gradient, chunk.owned))();
      take_gradient_home(chunk);
      break;
    default:
      throw std::logic_error("This action is not one on a chunk.");
  }
  bind(action.target);
}

Completion Chunks::start_filling(const Chunk& chunk) const {
  Completion gathered = [] {};
  Completion copied = on_side_stream(mesh_.device, Direction::kToDevice, [&] {
    copy_between(part_of(chunk.weights, chunk.owned), chunk.shard);
    if (is_sharded(plan_, chunk.spec)) gathered = mesh_.data.all_gather(chunk.weights);
  });
  return [copied = std::move(copied), gathered = std::move(gathered)] {
    copied();
    gathered();
  };
}

void Chunks::open_gradient(Chunk& chunk, bool carries_on) {
  if (plan_.sharding.gradients) chunk.whole_gradient = device_pool_.take(chunk.spec.elements, at::kFloat);
  chunk.whole_gradient.zero_();
  // The reduction then does the adding, so a gradient whose home is the host needs no arithmetic there.
  if (carries_on) copy_between(part_of(chunk.whole_gradient, chunk.owned), chunk.gradient);
}

Completion Chunks::start_summing(Chunk& chunk) {
  const Group& group = mesh_.data;
  const Tensor& whole = chunk.whole_gradient;
  if (!plan_.reduces_in_bf16) return plan_.sharding.optimizer ? group.reduce_scatter(whole) : group.all_reduce(whole);

  chunk.sent_gradient = device_pool_.take(chunk.spec.elements, at::kBFloat16).copy_(whole);
  if (!plan_.sharding.optimizer) {
    return [summed = group.all_reduce(chunk.sent_gradient), &chunk] {
      summed();
      chunk.whole_gradient.copy_(chunk.sent_gradient);
    };
  }
  // The owner's part holds the earlier micro-batches too, and never travels, so it stays in fp32.
  part_of(chunk.sent_gradient, chunk.owned).zero_();
  return [summed = group.reduce_scatter(chunk.sent_gradient), &chunk] {
    summed();
    part_of(chunk.whole_gradient, chunk.owned).add_(part_of(chunk.sent_gradient, chunk.owned));
  };
}

Completion Chunks::start_reducing(Chunk& chunk) {
  Completion summed = start_summing(chunk);
  // A tied weight's gradient goes home once its two stages have added theirs.
  if (chunk.spec.is_shared_by(plan_.stages[residence_.stage])) return summed;
  Completion sum_and_copy = [summed = std::move(summed), &chunk] {
    summed();
    take_gradient_home(chunk);
  };
  // Where only a stream has to wait for the sum, the copy too hides behind the blocks that compute meanwhile.
  return mesh_.data.waits_on_host() ? sum_and_copy : on_side_stream(mesh_.device, Direction::kToHost, sum_and_copy);
}

void Chunks::spread_shard(Chunk& chunk) const {
  if (!is_gathered(plan_, chunk.home)) chunk.spreading = start_filling(chunk);
}

void Chunks::finish_spreading() {
  if (!mesh_.data.waits_on_host()) return;
  for (Chunk* chunk : trained()) await_spreading(*chunk);
}

void Chunks::await_weights(std::size_t block) {
  for (const std::size_t index : plan_.block_chunks[block]) await_spreading(chunks_.at(index));
}

}  // namespace trainyard
