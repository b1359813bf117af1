#pragma once

#include <optional>
#include <string>

namespace trainyard {

/// This process's rank and how to reach its peers, from the environment that `trainyard train`, torchrun or srun sets.
struct RankEnv {
  int rank = 0;
  int world_size = 1;
  int local_rank = 0;
  int local_world_size = 1;
  int threads = 1;
  std::string master_address;  ///< Empty for a process that no launcher started.
  int master_port = 0;
  /// The address that this rank listens on. Empty lets Gloo and NCCL choose.
  std::string local_address;
  std::optional<int> store_socket;  ///< A socket already listening on `master_port`, for rank 0's store.
  bool use_agent_store = false;     ///< torchrun's agent hosts the store, instead of rank 0.

  /// Has no side effects, and leaves `local_address` empty. Throws InputError for missing or inconsistent variables.
  static RankEnv from_environment();

  /// Like from_environment(), for a process that is about to join the rendezvous. Also chooses `local_address`, opens
  /// the store's socket on rank 0, and under Slurm sets LOCAL_WORLD_SIZE for the planner.
  static RankEnv init();
};

}  // namespace trainyard
