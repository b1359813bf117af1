#pragma once

#include "base/system.h"

namespace trainyard {

/// Whether the processor multiplies bf16 in hardware, and LibTorch has not been told to do without.
inline bool processor_multiplies_bf16() {
#ifdef __x86_64__
  static const bool kAnswer =
      __builtin_cpu_supports("avx512bf16") && environment("ATEN_CPU_CAPABILITY").value_or("avx512") == "avx512";
  return kAnswer;
#else
  return false;
#endif
}

}  // namespace trainyard
