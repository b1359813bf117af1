#pragma once

#include <functional>
#include <map>
#include <vector>

#include "nn/block.h"
#include "parallel/mesh.h"
#include "parallel/pool.h"
#include "plan/actions.h"

namespace trainyard {

/// Returns a range of a tensor's stored elements: flat, on the host, in any floating-point dtype.
using TensorSource = std::function<Tensor(TensorId, Range)>;

/// The flat buffers of one ChunkSpec, like FSDP's FlatParameter. A frozen chunk has only weights.
struct Chunk {
  ChunkSpec spec;
  Range owned;    ///< The range that this rank stores and updates.
  Range counted;  ///< The part of `owned` that only this rank adds to the gradient norm and to checkpoints.
  Tier shard_device = Tier::kDevice;  ///< kHost if the chunk is offloaded.

  // Unsharded, and always on the compute device. A buffer that ZeRO shards is defined only while it is in use.
  Tensor weights;        ///< In the compute dtype.
  Tensor full_gradient;  ///< fp32. The backward pass accumulates into it.
  Tensor bf16_gradient;  ///< A copy of `full_gradient` that exists during a bf16 reduction.

  // On `shard_device`, covering `owned`.
  Tensor shard;     ///< The weights in the compute dtype. A view of `weights` if both stay on the compute device.
  Tensor master;    ///< The fp32 master weights. An alias of `shard` in fp32 training.
  Tensor gradient;  ///< fp32. A view of `full_gradient` if both stay on the compute device.
  Tensors moments;  ///< The optimizer state: Adam's exp_avg and exp_avg_sq, or SGD's momentum_buffer.

  Completion pending_gather;
  Completion pending_reduce;
  Completion pending_weight_sync;

  [[nodiscard]] bool has_separate_master() const { return !master.is_alias_of(shard); }

  /// Fills `buffer`, which covers `owned`, with the matching ranges of this chunk's tensors.
  void fill(const Tensor& buffer, const TensorSource& source) const;
};

/// The memory that a rank's chunks have used so far, and the bytes of weights that they have gathered.
struct ChunkUsage {
  std::int64_t device_bytes = 0;
  std::int64_t peak_device_bytes = 0;
  std::int64_t peak_host_bytes = 0;
  std::int64_t gathered_bytes = 0;
};

/// Owns the weights, gradients and optimizer state of a rank's stage, and implements ZeRO and offload on them. `plan`
/// and `mesh` must outlive it. Every rank must make the same calls, except that perform() only has to match within a
/// stage.
class Chunks {
 public:
  Chunks(const Plan& plan, const Mesh& mesh, OffloadPlan offload_plan);

  [[nodiscard]] const Plan& plan() const { return plan_; }
  [[nodiscard]] const Mesh& mesh() const { return mesh_; }
  [[nodiscard]] const Weights& weights() const { return weights_; }
  [[nodiscard]] const OffloadPlan& offload_plan() const { return offload_plan_; }
  [[nodiscard]] std::vector<Chunk*> trained();
  [[nodiscard]] ChunkUsage usage() const;

  /// Loads only this rank's shards. Master weights come from the source, never from the 16-bit weights.
  /// With `differs`, skips the chunks in which it is true of no tensor.
  void load(const TensorSource& source, const std::function<bool(TensorId)>& differs = {});

  /// Calls `work` while the trained tensors have the source's values. It must come between steps, since the gradient's
  /// buffer keeps the real values meanwhile.
  void with_trained_weights(const TensorSource& source, const std::function<void()>& work);

  /// Switches to another offload plan between steps. Shards may move from the host to the device, but not back.
  void move_to(OffloadPlan offload_plan);

  /// Runs an action for which is_on_chunk() is true.
  void perform(const Action& action);

  /// After the optimizer has updated the chunk, starts the all-gather that refreshes every rank's full weights.
  void start_weight_sync(Chunk& chunk) const;
  /// Call after the last start_weight_sync(). Under NCCL the wait is deferred to wait_for_weights(), to overlap with
  /// the next forward pass.
  void finish_weight_sync();
  /// Waits for any pending weight sync of the block's chunks.
  void wait_for_weights(std::size_t block);

 private:
  /// The range and shape of a TensorGroup in its chunk.
  struct View {
    TensorId first_tensor = 0;
    Range range;
    std::vector<std::int64_t> shape;
  };

  /// Waits until nothing reads or writes the buffers, such as an all-gather of earlier weights.
  void wait_until_idle();
  /// Makes every copy of the trained weights agree with the master weights.
  void spread_master_weights();

  void find_views();
  /// Points the chunk's Weights at its current buffers.
  void bind(std::size_t index);
  /// Allocates the chunk's persistent buffers where the offload plan puts them, and keeps any existing values.
  void allocate_state(std::size_t index);

  /// Fills the full weights from the shards of all ranks.
  [[nodiscard]] Completion start_all_gather(const Chunk& chunk) const;
  void init_gradient(Chunk& chunk, bool accumulates);
  /// Sums the full gradient over the data-parallel ranks, and copies the owned range to `Chunk::gradient`.
  [[nodiscard]] Completion start_reduce(Chunk& chunk);
  [[nodiscard]] Completion start_gradient_collective(Chunk& chunk);

  const Plan& plan_;
  const Mesh& mesh_;
  OffloadPlan offload_plan_;
  Pool device_pool_;
  Pool host_pool_;
  std::map<std::size_t, Chunk> chunks_;  ///< By their index in the plan.
  std::map<std::size_t, std::vector<View>> views_;
  Weights weights_;
  std::int64_t gathered_bytes_ = 0;
};

/// Returns a view of a range of a flat tensor.
inline Tensor part_of(const Tensor& flat, Range range) { return flat.narrow(0, range.begin, range.size()); }

}  // namespace trainyard
