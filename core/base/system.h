#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

// Queries about this process: its environment, CPU cores, memory and install folder.

namespace trainyard {

/// Returns the environment variable's value, or nothing if it is unset or empty.
std::optional<std::string> environment(const char* name);

/// The number of cores that this process may use, given its affinity mask and its container's quota. At least 1.
int usable_cores();

/// The host memory available: the machine's RAM, or the limit of the container or Slurm job if that is lower.
std::int64_t usable_memory_bytes();

/// This process's peak resident set size.
std::int64_t peak_resident_bytes();

/// The path of another Trainyard program or module: beside this program, or in $TRAINYARD_BIN_DIR if that is set.
std::filesystem::path sibling_path(const std::string& name);

}  // namespace trainyard
