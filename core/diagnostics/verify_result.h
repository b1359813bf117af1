#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/json.h"

// The result of `trainyard verify`, which the single-process reference computes and passes to the launcher as JSON.

namespace trainyard {

/// The result's file, in verify's temporary folder.
constexpr const char* kVerifyResultFile = "verdict.json";

/// The difference between the layout and the reference in one quantity, at the step where it is largest.
struct Difference {
  std::string name;
  double relative = 0;  ///< Infinite if a value is not finite, so that it fails every comparison and sorts first.
  double largest = 0;   ///< The reference's largest absolute value at that step.
  std::int64_t step = 0;

  /// Adds one step's largest absolute difference and the reference's largest absolute value.
  void update(std::int64_t at_step, double difference, double largest_value);
};

struct VerifyResult {
  std::int64_t compared_steps = 0;
  std::int64_t skipped_steps = 0;  ///< Steps skipped because of fp16 overflow.
  Difference loss{.name = "loss"};
  Difference grad_norm{.name = "gradient norm"};
  std::vector<Difference> tensors;  ///< The gradients, with the largest difference first.

  /// Also false if no step was compared, or all gradients were zero.
  [[nodiscard]] bool agrees_within(double tolerance) const;
};

/// An infinite difference is written as null.
Json to_json(const VerifyResult& result);
VerifyResult verify_result_from(const Json& json);

}  // namespace trainyard
