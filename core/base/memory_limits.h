#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace trainyard {

/// The least limit of this process's control group and those above it, in cgroup v1 or v2. Containers, Slurm and
/// systemd set these, and all the group's processes share them. `root` holds proc and the groups' mounts.
std::optional<std::int64_t> cgroup_memory_limit(const std::filesystem::path& root = "/");

/// `ulimit -v`, which each process has for itself.
std::optional<std::int64_t> address_space_limit();
/// `ulimit -d`, likewise. It counts all private memory that can be written.
std::optional<std::int64_t> data_limit();

}  // namespace trainyard
