#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "data/packing.h"
#include "recipe/choices.h"

namespace trainyard {

struct ModelSpec;

/// The size of a sample or a micro-batch.
struct Load {
  std::int64_t rows = 0;
  std::int64_t loss_rows = 0;
  std::int64_t frames = 0;     ///< Audio encoder frames.
  std::int64_t samples = 1;    ///< Sequences. A pair has two.
  double squared_lengths = 0;  ///< The sum of squared sequence lengths, which attention time scales with.
  bool is_bound = false;       ///< Whether the real sizes may be anything up to these.
};

/// The prompts or clips that a run generates from at each validation, or in each step.
struct GenerationLoad {
  std::int64_t prompts = 0;
  std::int64_t longest_prompt = 0;
  std::int64_t max_new_tokens = 0;
};

/// What the planner needs to know about the data and the task. In GRPO, a sample is one completion with its prompt.
struct Workload {
  std::int64_t steps = 0;
  std::vector<std::vector<Load>> first_steps;  ///< The samples of each step; only the first steps in a long run.
  Load longest;                                ///< Over the whole dataset.
  bool has_second_epoch = false;
  std::int64_t held_bytes = 0;  ///< Host memory for the data, per rank.
  GenerationLoad generation;
  GenerationLoad rollouts;  ///< What each step of GRPO samples, with a prompt for each completion.
  std::int64_t group_size = 1;
  double extra_passes = 0;                   ///< Forward passes without gradients over a typical step's samples.
  std::shared_ptr<const ModelSpec> teacher;  ///< For distillation.
  std::vector<Load> validation_chunk;        ///< The samples with the most loss rows that are validated together.

  /// Validation takes this many batches at a time.
  static constexpr std::int64_t kValidationBatches = 8;

  /// `context` is the model's max sequence length, which bounds GRPO's completions. `validation` may be null.
  static Workload of(const Dataset& samples, const Dataset* validation, const Recipe& recipe, std::int64_t context);
  /// For data that has not been read: one step in which every sequence has `tokens` tokens, all with a loss.
  static Workload assumed(const Recipe& recipe, std::int64_t tokens);

  [[nodiscard]] std::int64_t longest_sample() const { return longest.rows; }
  [[nodiscard]] std::int64_t mean_sample() const;

  /// Returns the worst micro-batch under a limit of `tokens`, without frames.
  [[nodiscard]] Load full_load(std::int64_t tokens) const;
  /// Returns the largest micro-batches of the step and rank for which `in_flight` micro-batches hold the most rows.
  [[nodiscard]] std::vector<Load> heaviest_loads(const PackingLimits& limits, std::size_t in_flight) const;
  /// Returns one step's micro-batches in order, each as large as the largest across ranks.
  [[nodiscard]] std::vector<Load> loads_of_step(std::size_t step, const PackingLimits& limits) const;
};

/// Returns the sum of the samples that go to the rank with the most loss rows.
Load largest_share(const std::vector<Load>& samples, const PackingLimits& limits);

/// Returns Workload::extra_passes for a run of `steps` over a dataset of `samples`.
double count_extra_passes(const Recipe& recipe, std::int64_t samples, std::int64_t steps);

}  // namespace trainyard
