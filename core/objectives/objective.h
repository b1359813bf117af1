#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "data/example.h"
#include "metrics/metrics.h"
#include "nn/block.h"

// What a task minimizes. A step's loss is the sum of its samples' terms, divided by a count over the whole step, so it
// does not depend on the parallel layout.

namespace trainyard {

/// The log-probability of a sequence's targets under the starting weights.
inline constexpr const char* kReferenceColumn = "reference";
/// The same for each target, so it has one value per target.
inline constexpr const char* kTokenReferenceColumn = "token_reference";
/// The log-probability of a probe's targets under the current weights.
inline constexpr const char* kLogProbColumn = "log_prob";
/// How much better a completion is than the rest of its group.
inline constexpr const char* kAdvantageColumn = "advantage";

/// A micro-batch's terms of the loss and of the metrics. Each tensor has one value per sample.
struct Terms {
  Tensor losses;
  std::map<std::string, Tensor> metrics;
};

/// The metrics' terms, summed over a step or a validation.
using MetricSums = std::map<std::string, double>;

class Objective {
 public:
  virtual ~Objective() = default;

  /// Computes the terms, in fp64. With `gradient_scale`, it also backpropagates the scaled sum of the losses to the
  /// head's inputs.
  [[nodiscard]] virtual Terms score(const Head& head, const Tensors& inputs, const Batch& batch,
                                    std::optional<double> gradient_scale) const = 0;

  /// Whether the loss is a mean over supervised tokens. If not, it is a mean over examples.
  [[nodiscard]] virtual bool averages_tokens() const { return true; }
  /// By default, a metric is averaged like the loss.
  virtual void add_metrics(MetricsRow& row, const MetricSums& sums, double denominator) const;

  // These see a whole step's examples, on every rank, before they are packed.

  /// Whether examples and probes get the reference's log-probabilities.
  [[nodiscard]] virtual bool needs_reference() const { return false; }
  /// Returns more examples, which are not trained on but whose log-probabilities add_columns() reads.
  [[nodiscard]] virtual std::vector<Example> probes(std::span<const Example> /*step*/) const { return {}; }
  /// Adds what score() needs to know of the whole step.
  virtual void add_columns(std::span<Example> /*step*/, std::span<const Example> /*probes*/) const {}
};

/// `recipe` must have its defaults resolved.
std::unique_ptr<Objective> make_objective(const Recipe& recipe);

/// The cross-entropy with the data's labels, as in sft. It has one term per sequence, so two for a pair.
const Objective& label_objective();

// One file each.
std::unique_ptr<Objective> make_dpo(const Recipe& recipe);
std::unique_ptr<Objective> make_orpo(const Recipe& recipe);
std::unique_ptr<Objective> make_simpo(const Recipe& recipe);
std::unique_ptr<Objective> make_kto(const Recipe& recipe);
std::unique_ptr<Objective> make_distill(const Recipe& recipe);
std::unique_ptr<Objective> make_grpo(const Recipe& recipe);

/// Sums the values of the batch's targets by sequence, in fp64.
Tensor sum_by_sequence(const Tensor& per_target, const Batch& batch);

}  // namespace trainyard
