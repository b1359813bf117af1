#pragma once

#include <cstdint>

namespace trainyard {

/// For packed samples. Each of a GPU's can stand in for the one before it.
enum class AttentionKernel : std::uint8_t { kTiled, kFlash, kMemoryEfficient, kPerSample };

/// What one kind of device can do, and how it is best used. The planner and the engine read the same value.
struct Backend {
  /// It has memory and streams of its own, so copies go through pinned memory and overlap with compute. Its kernels are
  /// compiled at run time, and its collectives are NCCL's.
  bool is_gpu = false;

  bool has_bf16_matmul = false;
  bool has_fp16_matmul = false;
  bool has_mixed_matmul = false;  ///< 16-bit operands give an fp32 result without being widened first.
  bool has_flash_attention = false;
  bool prefers_cudnn_attention = false;

  std::int64_t micro_batch_rows = 0;  ///< Matmuls gain nothing from more, while activations keep growing.
  std::int64_t logits_elements = 0;   ///< The most that the fused loss holds at a time.

  std::int64_t context_bytes = 0;       ///< What a process takes of the device besides its tensors.
  std::int64_t communicator_bytes = 0;  ///< The same for each group of ranks that it is in.

  bool is_simulated = false;
  /// False on a simulated GPU that follows shapes alone. Weights are then neither read nor saved, and self-tests
  /// compare nothing.
  bool holds_values = true;

  static Backend cpu();
  /// `capability` is 86 for 8.6.
  static Backend cuda(int capability);

  [[nodiscard]] AttentionKernel attention_kernel(bool is_16_bit, std::int64_t head_width) const;
  /// The most tokens whose logits the fused loss holds at a time.
  [[nodiscard]] std::int64_t logits_rows(std::int64_t vocabulary) const;
};

}  // namespace trainyard
