#pragma once

#include <cstdint>
#include <filesystem>

// The work of `trainyard setup`: installs PyTorch and pyarrow, or remembers where the user has them.

namespace trainyard {

/// The installed size of PyTorch with its CUDA libraries. The download is half as large.
constexpr std::int64_t kFetchedBytes = 5'000'000'000;

/// Makes later commands use the PyTorch in `folder`, and a pyarrow beside it. Throws InputError if it does not load.
void remember_libtorch(const std::filesystem::path& folder);

/// Installs PyTorch, pyarrow or both into fetched_environment() with pip, whose output goes to standard error. An
/// interrupted call can be repeated.
void fetch_libraries(bool torch, bool arrow);

}  // namespace trainyard
