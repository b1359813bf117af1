#include "parallel/chunks.h"

#include <set>
#include <stdexcept>
#include <utility>

#include "base/activity.h"

namespace trainyard {
namespace {

/// Queues a non-blocking copy between two buffers of a chunk, unless they alias.
void copy_between(const Tensor& to, const Tensor& from) {
  if (!to.is_alias_of(from)) to.copy_(from, /*non_blocking=*/true);
}

void copy_gradient_to_shard(const Chunk& chunk) {
  copy_between(chunk.gradient, part_of(chunk.full_gradient, chunk.owned));
}

void wait_for_weight_sync(Chunk& chunk) {
  if (chunk.pending_weight_sync) std::exchange(chunk.pending_weight_sync, nullptr)();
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
      record_progress();
    }
  }
}

Chunks::Chunks(const Plan& plan, const Mesh& mesh, OffloadPlan offload_plan)
    : plan_(plan),
      mesh_(mesh),
      offload_plan_(std::move(offload_plan)),
      device_pool_(Tier::kDevice, mesh.device),
      host_pool_(Tier::kHost, mesh.device),
      weights_(plan.model.tensors.size()) {
  const Stage stage = plan.stages[offload_plan_.stage];
  for (std::size_t index = 0; index < plan.chunks.size(); ++index) {
    const ChunkSpec& spec = plan.chunks[index];
    if (!spec.is_on(stage)) continue;
    const Range shard = spec.shard(mesh.data.rank(), mesh.data.size());
    chunks_[index] = {.spec = spec,
                      .owned = is_sharded(plan, spec) ? shard : Range{0, spec.elements},
                      .counted = stage.holds(spec.first_block) ? shard : Range{shard.begin, shard.begin}};
  }
  find_views();
  device_pool_.set_budget(offload_plan_.budget);
  for (const auto& [index, chunk] : chunks_) allocate_state(index);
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
        // The tensors of a group are adjacent, so each later one extends the view by its rows.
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
    weights_[view.first_tensor] = {in(chunk.weights), in(chunk.full_gradient), chunk.spec.trained,
                                   tensor.quantized ? tensor.shape.back() : 0, tensor.block_format};
  }
}

void Chunks::allocate_state(std::size_t index) {
  Chunk& chunk = chunks_.at(index);
  const ChunkSpec& spec = chunk.spec;
  const at::ScalarType type = scalar_type(spec.precision);
  chunk.shard_device = offload_plan_.shard_devices[index];
  const bool on_host = chunk.shard_device == Tier::kHost;

  // A buffer on the device is a view of `full` if that is defined. Any previous contents were on the host.
  const auto place = [&](Tensor& buffer, at::ScalarType element, const Tensor& full) {
    Tensor placed = full.defined() && !on_host
                        ? part_of(full, chunk.owned)
                        : (on_host ? host_pool_ : device_pool_).allocate(chunk.owned.size(), element).zero_();
    if (buffer.defined()) {
      placed.copy_(buffer);
      host_pool_.deallocate(buffer);
    }
    buffer = std::move(placed);
  };

  if (!is_gathered(plan_, chunk.shard_device) && !chunk.weights.defined()) {
    chunk.weights = device_pool_.allocate(spec.elements, type).zero_();
  }
  place(chunk.shard, type, chunk.weights);
  if (spec.trained) {
    if (!plan_.sharding.gradients && !chunk.full_gradient.defined()) {
      chunk.full_gradient = device_pool_.allocate(spec.elements, at::kFloat);
    }
    place(chunk.gradient, at::kFloat, chunk.full_gradient);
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

void Chunks::load(const TensorSource& source, const std::function<bool(TensorId)>& differs) {
  if (!backend_of(mesh_.device).holds_values) return;
  wait_until_idle();
  for (const auto& [index, chunk] : chunks_) {
    if (differs && std::ranges::none_of(chunk.spec.contents, differs, &ChunkSlot::tensor)) continue;
    chunk.fill(chunk.spec.trained ? chunk.master : chunk.shard, source);
  }
  spread_master_weights();
}

void Chunks::with_trained_weights(const TensorSource& source, const std::function<void()>& work) {
  wait_until_idle();
  for (const Chunk* chunk : trained()) chunk->gradient.copy_(chunk->master);
  load(source, [&](TensorId tensor) { return plan_.model.tensors[tensor].trained; });
  work();
  wait_until_idle();
  for (const Chunk* chunk : trained()) chunk->master.copy_(chunk->gradient);
  spread_master_weights();
}

void Chunks::wait_until_idle() {
  for (Chunk* chunk : trained()) wait_for_weight_sync(*chunk);
  synchronize(mesh_.device);
}

void Chunks::spread_master_weights() {
  for (Chunk* chunk : trained()) {
    if (chunk->has_separate_master()) chunk->shard.copy_(chunk->master);
    start_weight_sync(*chunk);
  }
  finish_weight_sync();
}

void Chunks::move_to(OffloadPlan offload_plan) {
  wait_until_idle();
  offload_plan_ = std::move(offload_plan);
  device_pool_.set_budget(offload_plan_.budget);
  for (const auto& [index, chunk] : chunks_) {
    if (chunk.shard_device == offload_plan_.shard_devices[index]) continue;
    if (chunk.shard_device == Tier::kDevice)
      throw std::logic_error("A chunk cannot move from the device back to the host.");
    allocate_state(index);
  }
}

void Chunks::perform(const Action& action) {
  Chunk& chunk = chunks_.at(action.target);
  switch (action.kind) {
    case ActionKind::kStartGather:
      chunk.weights = device_pool_.allocate(chunk.spec.elements, chunk.shard.scalar_type());
      chunk.pending_gather = start_all_gather(chunk);
      gathered_bytes_ += chunk.spec.weight_bytes();
      return;
    case ActionKind::kFinishGather:
      std::exchange(chunk.pending_gather, nullptr)();
      break;
    case ActionKind::kRelease:
      device_pool_.deallocate(chunk.weights);
      break;
    case ActionKind::kInitGradient:
      init_gradient(chunk, action.micro_batch > 0);
      break;
    case ActionKind::kStartReduce:
      chunk.pending_reduce = start_reduce(chunk);
      return;
    case ActionKind::kFinishReduce:
      std::exchange(chunk.pending_reduce, nullptr)();
      if (plan_.sharding.gradients) device_pool_.deallocate(chunk.full_gradient);
      if (plan_.reduces_in_bf16) device_pool_.deallocate(chunk.bf16_gradient);
      break;
    case ActionKind::kAllReduceTied:
      mesh_.embedding.all_reduce(part_of(chunk.full_gradient, chunk.owned))();
      copy_gradient_to_shard(chunk);
      break;
    default:
      throw std::logic_error("Expected an action on a chunk.");
  }
  bind(action.target);
}

Completion Chunks::start_all_gather(const Chunk& chunk) const {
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

void Chunks::init_gradient(Chunk& chunk, bool accumulates) {
  if (plan_.sharding.gradients) chunk.full_gradient = device_pool_.allocate(chunk.spec.elements, at::kFloat);
  chunk.full_gradient.zero_();
  // Starting from the accumulated gradient lets the reduction do the addition, so an offloaded gradient needs no
  // arithmetic on the host.
  if (accumulates) copy_between(part_of(chunk.full_gradient, chunk.owned), chunk.gradient);
}

Completion Chunks::start_gradient_collective(Chunk& chunk) {
  const Group& group = mesh_.data;
  const Tensor& full = chunk.full_gradient;
  if (!plan_.reduces_in_bf16) return plan_.sharding.optimizer ? group.reduce_scatter(full) : group.all_reduce(full);

  chunk.bf16_gradient = device_pool_.allocate(chunk.spec.elements, at::kBFloat16).copy_(full);
  if (!plan_.sharding.optimizer) {
    return [summed = group.all_reduce(chunk.bf16_gradient), &chunk] {
      summed();
      chunk.full_gradient.copy_(chunk.bf16_gradient);
    };
  }
  // The owned range also holds the earlier micro-batches' sum, so it is not sent and stays in fp32.
  part_of(chunk.bf16_gradient, chunk.owned).zero_();
  return [summed = group.reduce_scatter(chunk.bf16_gradient), &chunk] {
    summed();
    part_of(chunk.full_gradient, chunk.owned).add_(part_of(chunk.bf16_gradient, chunk.owned));
  };
}

Completion Chunks::start_reduce(Chunk& chunk) {
  Completion summed = start_gradient_collective(chunk);
  // A tied weight's gradient is copied later, after the all-reduce between its two stages.
  if (chunk.spec.is_shared_by(plan_.stages[offload_plan_.stage])) return summed;
  Completion sum_and_copy = [summed = std::move(summed), &chunk] {
    summed();
    copy_gradient_to_shard(chunk);
  };
  // Under NCCL only a stream waits for the sum, so the copy also overlaps with the next blocks' compute.
  return mesh_.data.waits_on_host() ? sum_and_copy : on_side_stream(mesh_.device, Direction::kToHost, sum_and_copy);
}

void Chunks::start_weight_sync(Chunk& chunk) const {
  if (!is_gathered(plan_, chunk.shard_device)) chunk.pending_weight_sync = start_all_gather(chunk);
}

void Chunks::finish_weight_sync() {
  if (!mesh_.data.waits_on_host()) return;
  for (Chunk* chunk : trained()) wait_for_weight_sync(*chunk);
}

void Chunks::wait_for_weights(std::size_t block) {
  for (const std::size_t index : plan_.block_chunks[block]) wait_for_weight_sync(chunks_.at(index));
}

}  // namespace trainyard
