// KTO (Ethayarajh et al., 2024): learning from single replies that are rated good or bad.

#include <ATen/TensorOperators.h>

#include <algorithm>

#include "objectives/log_prob_objective.h"
#include "recipe/recipe.h"

namespace trainyard {
namespace {

/// The step's estimate of the KL to the reference, which a reply's log-ratio is measured against.
constexpr const char* kBaselineColumn = "baseline";

class Kto final : public LogProbObjective {
 public:
  explicit Kto(const Recipe& recipe) : LogProbObjective(recipe.objective), max_length_(recipe.data.max_length) {}

  [[nodiscard]] bool averages_tokens() const override { return false; }
  [[nodiscard]] bool needs_reference() const override { return true; }

  /// Joins each prompt to the previous example's reply. A step of one example has no other, and a baseline of 0.
  [[nodiscard]] std::vector<Example> probes(std::span<const Example> step) const override {
    std::vector<Example> mismatched;
    for (std::size_t i = 0; i < step.size() && step.size() > 1; ++i) {
      const LabelledTokens& own = step[i].sequences.front();
      const LabelledTokens& other = step[(i + step.size() - 1) % step.size()].sequences.front();
      LabelledTokens joined;
      for (std::int64_t k = 0, end = prompt_length(own); k < end; ++k) joined.append(own.input_ids[k], false);
      for (std::size_t k = prompt_length(other); k < other.labels.size() && std::ssize(joined.labels) < max_length_;
           ++k) {
        joined.append(other.input_ids[k], other.labels[k] != kNoLoss);
      }
      mismatched.push_back({step[i].index, {std::move(joined)}});
    }
    return mismatched;
  }

  void add_columns(std::span<Example> step, std::span<const Example> probes) const override {
    double mean = 0;
    for (const Example& probe : probes) {
      const double log_ratio = probe.columns.at(kLogProbColumn).front() - probe.columns.at(kReferenceColumn).front();
      mean += log_ratio / static_cast<double>(probes.size());
    }
    for (Example& example : step) example.columns[kBaselineColumn] = {std::max(mean, 0.0)};
  }

  /// A step may lack good or bad replies, and then lacks their metrics.
  void add_metrics(MetricsRow& row, const MetricSums& sums, double denominator) const override {
    const double good = sums.at("good");
    const double bad = denominator - good;
    row.set("reward_accuracy", sums.at("correct") / denominator);
    if (good > 0) row.set("reward_chosen", sums.at("good_rewards") / good);
    if (bad > 0) row.set("reward_rejected", sums.at("bad_rewards") / bad);
    if (good > 0 && bad > 0) row.set("reward_margin", sums.at("good_rewards") / good - sums.at("bad_rewards") / bad);
    row.set("kl", sums.at("kl") / denominator);
  }

 protected:
  [[nodiscard]] Terms terms(const Tensor& log_probs, const Batch& batch) const override {
    const Tensor& good = batch.columns.at(kLabelColumn);
    const Tensor& baseline = batch.columns.at(kBaselineColumn);
    const Tensor rewards = settings().beta * (sum_by_sequence(log_probs, batch) - batch.columns.at(kReferenceColumn));
    const Tensor signs = 2 * good - 1;
    const Tensor weights = settings().desirable_weight * good + settings().undesirable_weight * (1 - good);
    return {weights * (signs * (settings().beta * baseline - rewards)).sigmoid(),
            {{"good", good},
             {"correct", (signs * rewards).gt(0).to(at::kDouble)},
             {"good_rewards", rewards * good},
             {"bad_rewards", rewards * (1 - good)},
             {"kl", baseline}}};
  }

 private:
  std::int64_t max_length_;
};

}  // namespace

std::unique_ptr<Objective> make_kto(const Recipe& recipe) { return std::make_unique<Kto>(recipe); }

}  // namespace trainyard
