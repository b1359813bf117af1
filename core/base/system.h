#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace trainyard {

/// The environment variable's value, unless it is unset or empty.
std::optional<std::string> environment(const char* name);

/// The cores that this process may use, by its affinity mask and its container's quota. At least 1.
int usable_cores();

/// The memory that this process and its like may use: the machine's, or its container's or Slurm job's limit.
std::int64_t usable_memory_bytes();

/// The most memory that this process has held, as resident size.
std::int64_t peak_resident_bytes();

/// Another part of Trainyard: beside this program, or in $TRAINYARD_BIN_DIR where that is set.
std::filesystem::path sibling_path(const std::string& name);

/// The words as exec takes them. They must outlive the result.
std::vector<char*> pointers_to(std::vector<std::string>& words);

/// Replaces this process by that program. Throws std::system_error.
[[noreturn]] void become_sibling(const std::string& name, std::vector<std::string> words);

}  // namespace trainyard
