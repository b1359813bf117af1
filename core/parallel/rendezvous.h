#pragma once

#include <functional>
#include <string>

#include "parallel/mesh.h"
#include "parallel/rank_env.h"
#include "recipe/parallel_settings.h"

namespace trainyard {

/// Connects the ranks through a c10d store, like torch's init_process_group(). The mesh is created in a second step,
/// because it depends on a recipe that the ranks first agree on. Every rank must make the same calls.
class Rendezvous {
 public:
  /// Blocks until all ranks have joined.
  explicit Rendezvous(RankEnv env);

  [[nodiscard]] const Group& control() const { return control_; }

  /// `parallel` must be resolved (plan/device_choice.h).
  [[nodiscard]] at::Device open_rank_device(const ParallelSettings& parallel) const;
  /// Opens this rank's device and creates its process groups.
  [[nodiscard]] Mesh init_mesh(const ParallelSettings& parallel, std::size_t embedding_stage = 0) const;

 private:
  [[nodiscard]] GroupOptions group_options(int rank, int size) const;

  RankEnv env_;
  std::function<c10::intrusive_ptr<c10d::Store>(const std::string&)> store_for_;
  Group control_;
};

}  // namespace trainyard
