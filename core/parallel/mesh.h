#pragma once

#include "parallel/group.h"
#include "parallel/rank_place.h"
#include "recipe/parallel_settings.h"

namespace trainyard {

/// This process's device and its ties to the other ranks. One process is a mesh of size one. A stage's ranks are
/// adjacent, so that across machines it is the pipeline's light traffic that crosses the network first.
struct Mesh {
  at::Device device = at::kCPU;
  Group control;  ///< All ranks: decisions and totals, always on the host, so that a pause never waits inside NCCL.
  Group saving;   ///< The same ranks, for the threads that write checkpoints meanwhile.

  // NCCL on GPUs, Gloo on the CPU.
  Group data;      ///< This stage's ranks: gradients and weights.
  Group pipeline;  ///< The ranks that take the same samples, by stage.
  Group ends;      ///< Those of them with the embedding and the head, which may share a tied weight.

  [[nodiscard]] int rank() const { return control.rank(); }
  [[nodiscard]] std::size_t stage() const { return pipeline.rank(); }

  /// As Group::shut_down().
  void shut_down() const;
};

/// The ranks, once all have come and before they know what they will train on. Every rank must make the same calls.
class Meeting {
 public:
  explicit Meeting(RankPlace place);

  [[nodiscard]] const Group& control() const { return control_; }

  /// Opens this rank's device. `parallel` is resolved.
  [[nodiscard]] at::Device take_device(const ParallelSettings& parallel) const;
  /// That, and connects it to the other ranks'.
  [[nodiscard]] Mesh form_mesh(const ParallelSettings& parallel, std::size_t embedding_stage = 0) const;

 private:
  [[nodiscard]] Rendezvous rendezvous(int rank, int size) const;

  RankPlace place_;
  std::function<c10::intrusive_ptr<c10d::Store>(const std::string&)> store_for_;
  Group control_;
};

}  // namespace trainyard
