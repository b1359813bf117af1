#pragma once

#include <cstdint>
#include <optional>
#include <vector>

// Decides which waiting runs can start. A pure function, with no files or processes.

namespace trainyard {

/// The resources that a run needs, or that the machine has.
struct Resources {
  std::vector<std::int64_t> gpus;  ///< Specific GPUs, by index.
  std::int64_t any_gpus = 0;       ///< A number of GPUs, whichever are free.
  std::int64_t cores = 0;          ///< Only CPU runs claim cores.
  std::int64_t host_bytes = 0;

  bool operator==(const Resources&) const = default;
};

/// Returns, for each waiting run, the GPUs on which it can start now, or nothing if it must keep waiting. A waiting run
/// reserves whatever it could use ahead of the runs behind it, so small runs never starve a large one.
std::vector<std::optional<std::vector<std::int64_t>>> schedule_runs(const Resources& machine,
                                                                    const std::vector<Resources>& live,
                                                                    const std::vector<Resources>& waiting);

}  // namespace trainyard
