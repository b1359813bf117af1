#pragma once

#include <functional>
#include <vector>

#include "models/block.h"
#include "parallel/mesh.h"
#include "plan/plan.h"

namespace trainyard {

/// Returns some elements of a tensor, flat, on the host and in any floating-point type.
using TensorSource = std::function<Tensor(TensorId, Range)>;

/// The flat buffers of one ChunkSpec. A frozen chunk has weights only.
struct Chunk {
  ChunkSpec spec;
  Tensor weights;  ///< Whole, in the type that is computed with.

  // fp32, covering `owned`: the part of the chunk that this rank updates.
  Range owned;
  Tensor master;    ///< A view of `weights` where those are fp32.
  Tensor gradient;  ///< A view of `whole_gradient` unless gradients are sharded.
  Tensors moments;  ///< The optimizer's.

  Tensor whole_gradient;  ///< What the backward pass adds to.
  Completion reduction;

  /// Copies into `buffer`, which covers `covered` of this chunk, the parts of its tensors that lie there.
  void fill(const Tensor& buffer, Range covered, const TensorSource& source) const;
};

/// A rank's parameters and their state, laid out as the plan says. `plan` and `mesh` must outlive it.
class Chunks {
 public:
  Chunks(const Plan& plan, const Mesh& mesh);

  [[nodiscard]] const Weights& weights() const { return weights_; }
  [[nodiscard]] std::vector<Chunk*> trained();

  /// Sets the weights and the masters. The masters come from the source too, never from the rounded weights.
  void load(const TensorSource& source);

  // The chunk actions of plan/actions.h, and their start in each step. Every rank must make these calls.
  void begin_step();
  void open_gradient(std::size_t index);
  void start_reduce(std::size_t index);
  void finish_reduce(std::size_t index);

  /// After an update, brings every rank's weights level with the masters. Every rank must call it.
  void spread_masters();

 private:
  /// Where a TensorGroup lies in its chunk.
  struct View {
    TensorId first_tensor = 0;
    Range range;
    std::vector<std::int64_t> shape;
  };

  [[nodiscard]] Chunk allocate(const ChunkSpec& spec) const;
  void find_views();
  /// Points the chunk's Weights at its buffers as they are now.
  void bind(std::size_t index);

  const Plan& plan_;
  const Mesh& mesh_;
  std::vector<Chunk> chunks_;
  std::vector<std::vector<View>> views_;
  Weights weights_;
};

/// The elements `range` of a flat tensor, as a view.
inline Tensor part_of(const Tensor& flat, Range range) { return flat.narrow(0, range.begin, range.size()); }

}  // namespace trainyard
