#pragma once

#include "parallel/group.h"
#include "parallel/rank_place.h"
#include "recipe/recipe.h"

namespace trainyard {

/// This process's device and its ties to the other ranks. One process is a mesh of size one.
struct Mesh {
  at::Device device = at::kCPU;
  Group data;     ///< Gradients and weights: NCCL on cards, Gloo on the processor.
  Group control;  ///< Decisions and totals, always on the host, so that a pause never waits inside NCCL.

  [[nodiscard]] int rank() const { return control.rank(); }
};

/// The ranks, once all have come and before they know what they will train on. Every rank must make the same calls.
class Meeting {
 public:
  explicit Meeting(RankPlace place);

  [[nodiscard]] const Group& control() const { return control_; }

  /// Takes this rank's device. `parallel` is resolved.
  [[nodiscard]] Mesh form_mesh(const ParallelSettings& parallel) const;

 private:
  RankPlace place_;
  std::function<c10::intrusive_ptr<c10d::Store>(const std::string&)> store_for_;
  Group control_;
};

}  // namespace trainyard
