#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "base/progress.h"
#include "modalities/speech/kaldi_lists.h"

// Implements `trainyard shard`: packs a Kaldi data folder into tar shards.

namespace trainyard {

struct ShardRequest {
  KaldiFiles files;
  std::filesystem::path folder;  ///< Must be empty or not exist.
  std::int64_t per_shard = 1000;
  double max_bad_share = 0.05;
};

struct ShardResult {
  std::int64_t utterances = 0;
  std::int64_t shards = 0;
  double seconds = 0;
  std::vector<std::string> notices;
};

/// Writes shards in MooER's and WeNet's layout, with a data.list of relative paths. The folder appears atomically.
/// Throws InputError, or std::system_error if it cannot write.
ShardResult write_shards(const ShardRequest& request, const ProgressSink& progress);

}  // namespace trainyard
