#pragma once

#include <functional>
#include <map>
#include <vector>

#include "nn/block.h"
#include "parallel/mesh.h"
#include "parallel/pool.h"
#include "plan/actions.h"

namespace trainyard {

/// Returns some stored elements of a tensor, flat, on the host and in any floating-point type.
using TensorSource = std::function<Tensor(TensorId, Range)>;

/// The flat buffers of one ChunkSpec. A frozen chunk has weights only.
struct Chunk {
  ChunkSpec spec;
  Range owned;    ///< The part that this rank keeps and updates.
  Range counted;  ///< The part of that which no other rank answers for, in the norm and in a checkpoint.
  Tier home = Tier::kDevice;

  // On the device, and whole. Undefined between their uses where they are sharded.
  Tensor weights;         ///< In the type that is computed with.
  Tensor whole_gradient;  ///< What the backward pass adds to.
  Tensor sent_gradient;   ///< Its copy in bf16, during a reduction in that.

  // At home, covering `owned`. The master and the gradient are fp32.
  Tensor shard;     ///< Of the weights. A view of them where both stay on the device.
  Tensor master;    ///< The shard itself where that is fp32.
  Tensor gradient;  ///< A view of `whole_gradient` where both stay on the device.
  Tensors moments;  ///< The optimizer's.

  Completion gathering;
  Completion reduction;
  Completion spreading;

  [[nodiscard]] bool has_rounded_shard() const { return !master.is_alias_of(shard); }

  /// Copies into `buffer`, which covers `owned`, the parts of this chunk's tensors that lie there.
  void fill(const Tensor& buffer, const TensorSource& source) const;
};

/// What a rank's chunks have taken so far.
struct ChunkUsage {
  std::int64_t device_bytes = 0;
  std::int64_t peak_device_bytes = 0;
  std::int64_t peak_host_bytes = 0;
  std::int64_t gathered_bytes = 0;
};

/// The parameters of a rank's stage and their state. `plan` and `mesh` must outlive it. Every rank must make the same
/// calls, but for the actions, where that holds within a stage.
class Chunks {
 public:
  Chunks(const Plan& plan, const Mesh& mesh, Residence residence);

  [[nodiscard]] const Weights& weights() const { return weights_; }
  [[nodiscard]] const Residence& residence() const { return residence_; }
  [[nodiscard]] std::vector<Chunk*> trained();
  [[nodiscard]] ChunkUsage usage() const;

  /// Reads this rank's share only. The masters come from the source, never from rounded weights.
  void load(const TensorSource& source);

  /// Between steps. A home may move to the device, and never back.
  void move_to(Residence residence);

  /// Carries out an action on a chunk.
  void perform(const Action& action);

  /// After the chunk's update, starts bringing every rank's weights level with the shards.
  void spread_shard(Chunk& chunk) const;
  /// After the last of those. Where it costs the host nothing, the wait is left to await_weights().
  void finish_spreading();
  /// Before a block computes.
  void await_weights(std::size_t block);

 private:
  /// Where a TensorGroup lies in its chunk.
  struct View {
    TensorId first_tensor = 0;
    Range range;
    std::vector<std::int64_t> shape;
  };

  void find_views();
  /// Points the chunk's Weights at its buffers as they are now.
  void bind(std::size_t index);
  /// Gives the chunk what it keeps from step to step, at its home in the residence, with the values that it had.
  void settle(std::size_t index);

  /// Fills the whole weights from the ranks' shards.
  [[nodiscard]] Completion start_filling(const Chunk& chunk) const;
  void open_gradient(Chunk& chunk, bool carries_on);
  /// Sums the whole gradient over the ranks, and brings the owned part home.
  [[nodiscard]] Completion start_reducing(Chunk& chunk);
  [[nodiscard]] Completion start_summing(Chunk& chunk);

  const Plan& plan_;
  const Mesh& mesh_;
  Residence residence_;
  Pool device_pool_;
  Pool host_pool_;
  std::map<std::size_t, Chunk> chunks_;  ///< By their index in the plan.
  std::map<std::size_t, std::vector<View>> views_;
  Weights weights_;
  std::int64_t gathered_bytes_ = 0;
};

/// The elements `range` of a flat tensor, as a view.
inline Tensor part_of(const Tensor& flat, Range range) { return flat.narrow(0, range.begin, range.size()); }

}  // namespace trainyard
