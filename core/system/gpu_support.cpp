#include "system/gpu_support.h"

#include <fmt/format.h>

#include "built_with.h"

namespace trainyard {

std::optional<Incompatibility> driver_incompatibility(const Hardware& hardware) {
  if (built_with::kCudaMajor == 0) {
    return Incompatibility{"This Trainyard was built without CUDA, so it cannot use GPUs.",
                           "Install a packaged one, or build with a PyTorch that has CUDA."};
  }
  if (hardware.driver_cuda == 0 || hardware.driver_cuda / 1000 >= built_with::kCudaMajor) return std::nullopt;
  return Incompatibility{
      fmt::format("{}, which is too old for CUDA {}.", hardware.describe_driver(), built_with::kCudaMajor),
      "Update the driver, or build Trainyard with TRAINYARD_LIBTORCH set to a PyTorch that it supports."};
}

std::optional<Incompatibility> gpu_incompatibility(const Hardware& hardware, std::int64_t number) {
  // The oldest that PyTorch's wheels for CUDA 13 are compiled for.
  constexpr int kTuring = 75;
  const int capability = hardware.gpus.at(number).capability;
  if (built_with::kCudaMajor < 13 || capability >= kTuring) return std::nullopt;
  return Incompatibility{fmt::format("{} has compute capability {}.{}, and CUDA 13 needs 7.5 (Turing) or later.",
                                     hardware.describe_gpu(number), capability / 10, capability % 10),
                         "To use it, build Trainyard with TRAINYARD_LIBTORCH set to a PyTorch for CUDA 12."};
}

}  // namespace trainyard
