#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

// Reads the limits that the system puts on this process's memory.

namespace trainyard {

/// Returns the lowest memory limit of this process's cgroup (v1 or v2) and its ancestors. Containers, Slurm and systemd
/// set these limits, and all processes in the cgroup share them. Tests pass another `root` for /proc and the cgroup
/// mounts.
std::optional<std::int64_t> cgroup_memory_limit(const std::filesystem::path& root = "/");

/// `ulimit -v`, which applies to each process separately.
std::optional<std::int64_t> address_space_limit();
/// `ulimit -d`, also per process. It counts all private writable memory.
std::optional<std::int64_t> data_limit();

}  // namespace trainyard
