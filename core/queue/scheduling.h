#pragma once

#include <cstdint>
#include <optional>
#include <vector>

// Which waiting runs may start. It knows nothing of files or processes.

namespace trainyard {

/// What a run takes of the machine, or what the machine has.
struct Share {
  std::vector<std::int64_t> gpus;  ///< These very ones.
  std::int64_t any_gpus = 0;       ///< So many, whichever are free.
  std::int64_t cores = 0;          ///< Only runs on the CPU claim any.
  std::int64_t host_bytes = 0;

  bool operator==(const Share&) const = default;
};

/// For each of `waiting`, the GPUs that it starts on now, or nothing if it waits on. A run that waits holds all that
/// it could use against those behind it, so small runs never starve a large one.
std::vector<std::optional<std::vector<std::int64_t>>> take_turns(const Share& machine, const std::vector<Share>& live,
                                                                 const std::vector<Share>& waiting);

}  // namespace trainyard
