#pragma once

#include <optional>
#include <string>

namespace trainyard {

/// This process's place among the ranks, from the variables that `trainyard train` and torchrun set.
struct RankPlace {
  int rank = 0;
  int ranks = 1;
  int local_rank = 0;
  int local_ranks = 1;
  int threads = 1;
  std::string master_address;  ///< Empty for a process that no launcher started.
  int master_port = 0;
  std::optional<int> store_socket;  ///< Already listening on that port, for rank 0 to serve.
  bool launcher_serves_store = false;

  /// Throws InputError if the variables are incomplete or make no sense.
  static RankPlace from_environment();
};

}  // namespace trainyard
