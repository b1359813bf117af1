#pragma once

#include <cstdint>

namespace trainyard {

/// The attention kernels for packed samples. On a GPU, each is the fallback for the one before it.
enum class AttentionKernel : std::uint8_t { kTiled, kFlash, kMemoryEfficient, kPerSample };

/// The capabilities and tuning constants of one kind of device. The planner and the engine read the same value.
struct Backend {
  /// A GPU has its own memory and streams, so copies go through pinned memory and overlap with compute. Its kernels are
  /// compiled at run time, and its collectives use NCCL.
  bool is_gpu = false;

  bool has_bf16_matmul = false;
  bool has_fp16_matmul = false;
  /// If not, the fused loss keeps its logits in the model's dtype, as transformers does, to save memory bandwidth.
  bool has_fp32_logits = false;
  bool has_flash_attention = false;
  bool prefers_cudnn_attention = false;

  std::int64_t micro_batch_rows = 0;  ///< Tokens beyond which matmuls get no faster, but activations still grow.
  std::int64_t logits_elements = 0;   ///< The max number of logits that the fused loss holds at once.

  std::int64_t context_bytes = 0;       ///< Device memory that a process uses besides its tensors.
  std::int64_t communicator_bytes = 0;  ///< Device memory for each process group that the process is in.

  bool is_simulated = false;
  /// False on a simulated GPU that tracks only shapes. Weights are then neither read nor saved, and self-tests compare
  /// nothing.
  bool holds_values = true;

  static Backend cpu();
  /// `capability` is the compute capability times ten: 86 for 8.6.
  static Backend cuda(int capability);

  [[nodiscard]] AttentionKernel attention_kernel(bool is_16_bit, std::int64_t head_dim) const;
  /// The max number of tokens whose logits the fused loss holds at once.
  [[nodiscard]] std::int64_t logits_rows(std::int64_t vocab_size) const;
  /// The same for distillation's loss, which holds kDivergenceCopies fp32 tensors the size of its logits.
  [[nodiscard]] std::int64_t divergence_rows(std::int64_t vocab_size) const { return logits_rows(4 * vocab_size); }
  static constexpr std::int64_t kDivergenceCopies = 6;
};

}  // namespace trainyard
