#pragma once

#include <optional>
#include <string>
#include <vector>

#include "launch/prepare/request.h"
#include "launch/ranks/ranks.h"
#include "launch/supervisor/node_link.h"

// The rendezvous of a run's `trainyard` processes, one per machine, before any rank starts. A single machine is node 0
// of 1.

namespace trainyard {

struct NodeOptions {
  int nodes = 1;
  int rank = 0;
  std::string master;  ///< HOST:PORT
  int wait_seconds = 0;
};

/// This machine's part of a run that is `starting` and has no rank yet. Pass it to supervise().
struct Node {
  int rank = 0;
  Recipe recipe;
  RunStatus status;
  std::vector<std::string> notices;
  RankAssignment assignment;
  std::vector<Peer> peers;  ///< On node 0, all other nodes. On the others, only node 0.

  // Set only on node 0.
  std::optional<RunLock> lock;
  std::optional<NodeListener> listener;
  PlanSummary plan;
};

/// Waits for all nodes, and then node 0 prepares the run. An error that keeps one node from starting is thrown on all
/// of them, and leaves the disk unchanged. Throws InputError or AlreadyComplete as prepare_run() does, or else
/// std::runtime_error.
Node join_run(const RunRequest& request, const NodeOptions& options, const ProgressSink& progress);

/// Rejects nodes that connect after the run has started. Never blocks.
void reject_late_nodes(Node& node);

}  // namespace trainyard
