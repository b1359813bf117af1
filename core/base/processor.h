#pragma once

#include "base/system.h"

namespace trainyard {

/// Whether LibTorch has not been told to do without AVX-512.
inline bool may_use_avx512() {
  static const bool kAnswer = environment("ATEN_CPU_CAPABILITY").value_or("avx512") == "avx512";
  return kAnswer;
}

#ifdef __x86_64__
inline bool processor_multiplies_bf16() { return __builtin_cpu_supports("avx512bf16") && may_use_avx512(); }
inline bool processor_is_amd_with_avx512() {
  return __builtin_cpu_is("amd") && __builtin_cpu_supports("avx512f") && may_use_avx512();
}
#else
inline bool processor_multiplies_bf16() { return false; }
inline bool processor_is_amd_with_avx512() { return false; }
#endif

}  // namespace trainyard
