#pragma once

#include <optional>
#include <string>

namespace trainyard {

/// This process's place among the ranks, from the variables that `trainyard train`, torchrun or Slurm's srun set.
struct RankPlace {
  int rank = 0;
  int ranks = 1;
  int local_rank = 0;
  int local_ranks = 1;
  int threads = 1;
  std::string master_address;  ///< Empty for a process that no launcher started.
  int master_port = 0;
  /// Where this rank listens for its peers. 127.0.0.1: on loopback only. Empty: wherever Gloo and NCCL choose.
  std::string own_address;
  std::optional<int> store_socket;  ///< Already listening on that port, for rank 0 to serve.
  bool launcher_serves_store = false;

  /// Changes nothing, and leaves own_address empty. Throws InputError if the variables are incomplete or make no sense.
  static RankPlace from_environment();

  /// The same for a process that is about to meet the other ranks. It also chooses own_address, opens the store's
  /// socket where that must stay on loopback, and under Slurm sets LOCAL_WORLD_SIZE for the planner.
  static RankPlace take();
};

}  // namespace trainyard
