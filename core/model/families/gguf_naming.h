#pragma once

#include <string>

namespace trainyard {

/// How llama.cpp knows a family.
struct GgufNaming {
  std::string architecture;  ///< Empty if it does not.
  /// Its RoPE pairs adjacent features, so the rows of q_proj and k_proj are permuted.
  bool adjacent_rope_pairs = false;
};

}  // namespace trainyard
