#pragma once

#include <cstdint>
#include <filesystem>

namespace trainyard {

/// On the disk, for PyTorch with CUDA's libraries. The download is half of that.
constexpr std::int64_t kFetchedBytes = 5'000'000'000;

/// Makes later commands use the PyTorch in `folder`, and a pyarrow beside it. Throws InputError if it does not load.
void remember_libtorch(const std::filesystem::path& folder);

/// Has pip install whichever of PyTorch and pyarrow is asked for into fetched_environment(), with its messages on
/// standard error. A fetch that was cut short can be repeated.
void fetch_libraries(bool torch, bool arrow);

}  // namespace trainyard
