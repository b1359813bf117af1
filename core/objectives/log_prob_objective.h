#pragma once

#include "objectives/objective.h"
#include "recipe/objective_settings.h"

namespace trainyard {

/// An objective that is a function of the targets' log-probabilities. Autograd differentiates that small function, and
/// its slopes become the row weights of the fused cross-entropy, so the full logits never exist.
class LogProbObjective : public Objective {
 public:
  explicit LogProbObjective(ObjectiveSettings settings) : settings_(std::move(settings)) {}

  [[nodiscard]] Terms score(const Head& head, const Tensors& inputs, const Batch& batch,
                            std::optional<double> gradient_scale) const final;

 protected:
  /// `log_probs` is fp64, with one value per target.
  [[nodiscard]] virtual Terms terms(const Tensor& log_probs, const Batch& batch) const = 0;
  /// Whether the loss's slopes are the same for any log-probabilities.
  [[nodiscard]] virtual bool has_constant_slopes() const { return false; }
  /// It divides the logits.
  [[nodiscard]] virtual double temperature() const { return 1; }

  [[nodiscard]] const ObjectiveSettings& settings() const { return settings_; }

 private:
  ObjectiveSettings settings_;
};

}  // namespace trainyard
