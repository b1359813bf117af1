#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/json.h"

// What the plain process of `trainyard verify` finds.

namespace trainyard {

/// In verify's scratch folder.
constexpr const char* kVerdictFile = "verdict.json";

/// How far the layout is from the plain process in one quantity, at the step where that is farthest.
struct Difference {
  std::string name;
  double relative = 0;  ///< Infinite where a value is not finite, so that it fails every comparison and sorts first.
  double largest = 0;   ///< The plain process's largest value at that step.
  std::int64_t step = 0;

  /// Takes in a step's largest difference and the plain process's largest value.
  void note(std::int64_t at_step, double difference, double largest_value);
};

struct Verdict {
  std::int64_t compared_steps = 0;
  std::int64_t skipped_steps = 0;  ///< For overflow, under fp16.
  Difference loss{.name = "loss"};
  Difference grad_norm{.name = "gradient norm"};
  std::vector<Difference> tensors;  ///< The worst first.

  /// False too if no step was compared, or only zeros.
  [[nodiscard]] bool agrees_within(double tolerance) const;
};

/// An infinite difference is written as null.
Json to_json(const Verdict& verdict);
Verdict verdict_from(const Json& json);

}  // namespace trainyard
