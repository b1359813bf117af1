#pragma once

#include <vector>

#include "plan/actions.h"

namespace trainyard {

/// A roofline estimate of a block's compute time. The plan must outlive it.
class BlockTime {
 public:
  BlockTime(const Plan& plan, std::size_t block);
  static std::vector<BlockTime> of_all(const Plan& plan);

  /// Returns the seconds of an action on the block.
  [[nodiscard]] double of(ActionKind kind, const Load& load) const;

 private:
  /// With few rows, a matmul is bound by memory bandwidth.
  [[nodiscard]] double matmuls(double rows, double bytes_per_weight) const;
  [[nodiscard]] double weight_gradients(double rows) const;
  [[nodiscard]] double attention(const Load& load) const;

  const BlockCost& cost_;
  const DeviceSpeeds& speeds_;
  double element_bytes_;
  double logit_bytes_;  ///< What a head's loss reads and writes for each logit.
  double weight_elements_ = 0;
  double trained_fraction_ = 0;
  double dequantize_bytes_ = 0;
  double activation_bytes_ = 0;
  double launches_ = 0;
};

}  // namespace trainyard
