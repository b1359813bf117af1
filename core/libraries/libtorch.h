#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace trainyard {

/// A LibTorch installation: PyTorch's Python package, or an unpacked LibTorch archive.
struct LibTorch {
  std::filesystem::path folder;
  std::string version;  ///< "2.11.0"
  int cuda_major = 0;   ///< 0 for a build without CUDA.

  /// The installation in `folder`, which may also be a Python environment, if there is one.
  static std::optional<LibTorch> in(const std::filesystem::path& folder);
  /// The version that the engine was built with. Its `folder` is empty.
  static LibTorch needed();

  /// "PyTorch 2.11.0 for CUDA 13"
  [[nodiscard]] std::string name() const;
  [[nodiscard]] bool is_compatible() const;
};

/// The installation in a folder that the user named. Throws InputError unless it is compatible with the engine.
LibTorch named_libtorch(const std::filesystem::path& folder);

/// The installation in $TRAINYARD_LIBTORCH, or else the first compatible one found. Throws InputError, which lists the
/// incompatible ones.
LibTorch find_libtorch();

/// Loads LibTorch and the engine module, and returns the engine's entry point. Throws InputError.
void* load_engine(const LibTorch& torch);

}  // namespace trainyard
