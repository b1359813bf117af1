#include "system/backend.h"

#include <dlfcn.h>

#include <algorithm>

#include "system/cpu_features.h"

namespace trainyard {

Backend Backend::cpu() {
  return {.has_bf16_matmul = cpu_has_bf16_matmul(),
          .has_fp32_logits = true,
          .micro_batch_rows = 1024,
          .logits_elements = 1 << 25};
}

Backend Backend::cuda(int capability) {
  constexpr std::int64_t kMebibyte = 1 << 20;
  // The simulated GPUs of `./dev sim` export this symbol.
  const auto simulator = reinterpret_cast<bool (*)()>(::dlsym(RTLD_DEFAULT, "trainyard_simulated_gpus_hold_values"));
  const int major = capability / 10;
  return {.is_gpu = true,
          .has_bf16_matmul = major >= 8,
          .has_fp16_matmul = true,
          .has_flash_attention = major >= 8,
          // As PyTorch does: on Hopper and data-centre Blackwell, and not on an RTX 5090.
          .prefers_cudnn_attention = major == 9 || major == 10,
          .micro_batch_rows = 16384,
          // Each chunk of logits reads the whole LM head and adds to all of its gradient. Thousands of rows amortise
          // that cost.
          .logits_elements = 1 << 30,
          // Includes cuBLAS, cuDNN and the kernels that are loaded on first use.
          .context_bytes = (major >= 9 ? 900 : 700) * kMebibyte,
          .communicator_bytes = 512 * kMebibyte,
          .is_simulated = simulator != nullptr,
          .holds_values = simulator == nullptr || simulator()};
}

AttentionKernel Backend::attention_kernel(bool is_16_bit, std::int64_t head_dim) const {
  if (!is_gpu) return AttentionKernel::kTiled;
  // CUDA's variable-length kernels load eight features at a time.
  if (head_dim % 8 != 0) return AttentionKernel::kPerSample;
  return has_flash_attention && is_16_bit && head_dim <= 256 ? AttentionKernel::kFlash
                                                             : AttentionKernel::kMemoryEfficient;
}

std::int64_t Backend::logits_rows(std::int64_t vocab_size) const {
  return std::max<std::int64_t>(1, logits_elements / vocab_size);
}

}  // namespace trainyard
