#pragma once

#include <cstdint>
#include "model/block_cost.h"
#include "model/model_spec.h"
#include "system/backend.h"

namespace trainyard {

constexpr std::int64_t kFloatBytes = 4;

/// What a part's cost depends on. A cost mirrors what the part's operators in core/nn save for the backward pass, and
/// the memory tests compare the two.
struct CostContext {
  const ModelSpec& model;
  const Backend& backend;
  std::int64_t bytes = 0;         ///< Of an activation's element.
  std::int64_t saved_inputs = 0;  ///< Elements of the part's input that a trained matmul saves. 0 if it is recomputed.

  [[nodiscard]] std::int64_t hidden_size() const { return model.decoder().hidden_size; }
  /// Adds a matmul that saves `inputs` elements per row if it trains.
  void add_linear(BlockCost& cost, const LinearSpec& linear, std::int64_t inputs) const;
};

/// Adds the cost of work that precedes `later` in the forward pass.
void prepend_cost(BlockCost& later, const BlockCost& earlier);

}  // namespace trainyard
