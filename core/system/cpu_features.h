#pragma once

#include <cctype>
#include <cstdint>
#include <string>

#include "base/system.h"

// Detects the CPU's vector instructions, honouring ATEN_CPU_CAPABILITY as LibTorch does.

namespace trainyard {

/// False if ATEN_CPU_CAPABILITY rules out AVX-512.
inline bool may_use_avx512() {
  static const bool kAllowed = environment("ATEN_CPU_CAPABILITY").value_or("avx512") == "avx512";
  return kAllowed;
}

/// From the narrowest to the widest.
enum class VectorUnit : std::uint8_t { kBaseline, kAvx2, kAvx512 };

#ifdef __x86_64__
/// The widest vector unit that this CPU has and ATEN_CPU_CAPABILITY allows.
inline VectorUnit widest_vector_unit() {
  static const bool kWantsBaseline = environment("ATEN_CPU_CAPABILITY") == "default";
  if (kWantsBaseline || !__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return VectorUnit::kBaseline;
  const bool has_avx512 =
      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  return has_avx512 && may_use_avx512() ? VectorUnit::kAvx512 : VectorUnit::kAvx2;
}

/// oneDNN refuses bf16 if its own variable holds it to older instructions.
inline bool cpu_has_bf16_matmul() {
  static const bool kIsAllowed = [] {
    std::string limit = environment("ONEDNN_MAX_CPU_ISA").value_or(environment("DNNL_MAX_CPU_ISA").value_or(""));
    for (char& letter : limit) letter = static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
    return !limit.starts_with("SSE") && limit != "AVX" && !limit.starts_with("AVX2") && limit != "AVX512_CORE" &&
           limit != "AVX512_CORE_VNNI";
  }();
  return kIsAllowed && __builtin_cpu_supports("avx512bf16") && may_use_avx512();
}
#else
inline VectorUnit widest_vector_unit() { return VectorUnit::kBaseline; }
inline bool cpu_has_bf16_matmul() { return false; }
#endif

}  // namespace trainyard
