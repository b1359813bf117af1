#pragma once

#include "parallel/group.h"

namespace trainyard {

/// This process's device and its process groups, like torch's DeviceMesh with the dimensions (pipeline, data). A single
/// process is a mesh of size one. The ranks of a stage are adjacent, so the first traffic to cross nodes is the
/// pipeline's, which is the lightest.
struct Mesh {
  at::Device device = at::kCPU;

  // All ranks, over Gloo.
  Group control;  ///< For commands and metrics. A paused run waits here, since NCCL's watchdog would time out.
  Group saving;   ///< For the threads that write checkpoints in the background.

  // NCCL on GPUs, Gloo on the CPU.
  Group data;       ///< The data-parallel ranks of this stage, which reduce gradients and all-gather weights.
  Group pipeline;   ///< One rank per stage, all of which process the same samples.
  Group embedding;  ///< The two pipeline ranks that hold the embedding and the head, which may be tied.

  [[nodiscard]] int rank() const { return control.rank(); }
  [[nodiscard]] std::size_t stage() const { return pipeline.rank(); }

  /// See Group::shut_down().
  void shut_down() const {
    for (const Group* group : {&data, &pipeline, &embedding}) group->shut_down();
  }
};

}  // namespace trainyard
