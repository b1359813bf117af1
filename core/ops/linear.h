#pragma once

#include <cstdint>
#include <vector>

#include "ops/elementwise.h"
#include "ops/weight.h"

namespace trainyard {

/// Adds scale·B·A·drop(x) to the outputs from `first_output` on.
struct Adapter {
  const Weight* a = nullptr;  ///< [rank, inputs]
  const Weight* b = nullptr;  ///< [outputs, rank]
  std::int64_t first_output = 0;
  double scale = 1;
  Dropout dropout;
};

/// The weights must outlive the backward pass.
struct Linear {
  const Weight* weight = nullptr;  ///< [outputs, inputs...], or the reverse if `transposed`.
  const Weight* bias = nullptr;
  bool transposed = false;
  std::vector<Adapter> adapters;
};

/// [tokens, inputs] to [tokens, outputs].
Tensor linear(const Remakable& input, const Linear& map);
inline Tensor linear(const Tensor& input, const Linear& map) { return linear(Remakable{input}, map); }

/// The rows of `table` at `ids`.
Tensor embed(const Tensor& ids, const Weight& table);

}  // namespace trainyard
