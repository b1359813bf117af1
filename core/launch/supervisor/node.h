#pragma once

#include <optional>
#include <string>
#include <vector>

#include "launch/prepare/request.h"
#include "launch/ranks/ranks.h"
#include "launch/supervisor/node_link.h"

// How the `trainyard` processes of one run, one a machine, come to agree on it. One machine is node 0 of one.

namespace trainyard {

struct NodeOptions {
  int nodes = 1;
  int rank = 0;
  std::string master;  ///< HOST:PORT
  int wait_seconds = 0;
};

/// This machine's part in a run that is `starting` and has no rank yet. supervisor.h takes it from here.
struct Node {
  int rank = 0;
  Recipe recipe;
  RunStatus status;
  std::vector<std::string> notices;
  Seats seats;
  std::vector<Peer> peers;  ///< For node 0 all the others, and for those node 0.

  // Node 0's.
  std::optional<RunLock> lock;
  std::optional<Door> door;
  RunNeeds needs;
};

/// Waits for all nodes; then node 0 prepares the run. What keeps one node from starting is thrown on all of them, and
/// leaves the disk as it was: InputError or AlreadyComplete as prepare_run() throws them, or else std::runtime_error.
Node join_run(const RunRequest& request, const NodeOptions& options, const ProgressSink& progress);

/// Tells nodes that come after the start that there is no place for them. Never waits.
void turn_away_latecomers(Node& node);

}  // namespace trainyard
