#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "base/progress.h"
#include "data/kaldi_lists.h"

namespace trainyard {

struct ShardRequest {
  KaldiFiles files;
  std::filesystem::path folder;  ///< Absent or empty.
  std::int64_t per_shard = 1000;
  double max_bad_share = 0.05;
};

struct ShardResult {
  std::int64_t utterances = 0;
  std::int64_t shards = 0;
  double seconds = 0;
  std::vector<std::string> notices;
};

/// Packs the utterances as MooER and WeNet do, with a data.list of relative paths. The folder appears whole or not at
/// all. Throws InputError, and std::system_error where it cannot write.
ShardResult write_shards(const ShardRequest& request, const ProgressSink& progress);

}  // namespace trainyard
