#pragma once

#include <cstdint>
#include <optional>
#include <vector>

// The `parallel` section of a recipe.

namespace trainyard {

enum class DeviceType : std::uint8_t { kAuto, kCpu, kCuda };
enum class Placement : std::uint8_t { kDevice, kCpu, kAuto, kConst };
enum class Collectives : std::uint8_t { kAuto, kNccl, kGloo };
enum class ReduceType : std::uint8_t { kFp32, kBf16 };

struct ParallelSettings {
  DeviceType device = DeviceType::kAuto;
  std::vector<std::int64_t> devices;  ///< GPU indices. Empty: all.
  std::optional<std::int64_t> ranks;
  std::optional<std::int64_t> zero;
  Placement placement = Placement::kDevice;
  std::optional<std::int64_t> device_budget;
  std::optional<std::int64_t> chunk_size;
  std::optional<std::int64_t> pipeline;
  std::vector<std::int64_t> stage_blocks;  ///< Empty: balanced by cost.
  Collectives backend = Collectives::kAuto;
  ReduceType reduce_dtype = ReduceType::kFp32;
  std::optional<double> link_speed;  ///< In GB/s.
  double heartbeat_timeout = 30;

  [[nodiscard]] std::int64_t stages() const { return pipeline.value_or(1); }
};

}  // namespace trainyard
