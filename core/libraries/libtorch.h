#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace trainyard {

/// PyTorch's package folder, or an unpacked LibTorch.
struct LibTorch {
  std::filesystem::path folder;
  std::string version;  ///< "2.11.0"
  int cuda_major = 0;   ///< 0: without CUDA.

  /// What `folder` holds, which may also be a Python environment. Empty if it holds none.
  static std::optional<LibTorch> in(const std::filesystem::path& folder);
  /// What the engine was built with. It has no folder.
  static LibTorch needed();

  /// "PyTorch 2.11.0 for CUDA 13"
  [[nodiscard]] std::string name() const;
  [[nodiscard]] bool suits_engine() const;
};

/// The one in a folder that the user has named. Throws InputError unless it suits the engine.
LibTorch named_libtorch(const std::filesystem::path& folder);

/// The one in $TRAINYARD_LIBTORCH, or else the first that suits. Throws InputError that says what there is instead.
LibTorch find_libtorch();

/// Loads it and the engine, and returns the engine's entry. Throws InputError.
void* load_engine(const LibTorch& torch);

}  // namespace trainyard
