#pragma once

#include "job/job.h"

namespace trainyard {

/// Runs a checkpoint over the run's training samples, in the recipe's layout. `from` is as in RunModelOptions. Returns
/// each sample's summed loss, indexed like job.train, or NaN if it cannot be decoded or is only a prompt. The loss of a
/// pair or a rated reply is -log sigmoid(reward margin), which is no sum over tokens. If `progress` throws, the ranks
/// are killed.
std::vector<double> training_losses(const Job& job, const std::string& from, const ProgressSink& progress);

}  // namespace trainyard
