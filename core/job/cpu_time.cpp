#include "job/cpu_time.h"

#include <algorithm>

#include "base/system.h"

namespace trainyard {
namespace {

double real(std::int64_t count) { return static_cast<double>(count); }

/// What one estimate assumes.
struct Guess {
  double flops_per_second = 0;
  double bytes_per_second = 0;  ///< Of reading the weights, which bounds decoding a few sequences.
  double rows_per_token = 1;    ///< Of a pair, whose two sequences share their prompt.
  double completion_tokens = 0;
};

double seconds_of(const Job& job, const Guess& guess) {
  const Plan& plan = job.plan;
  const Recipe& recipe = job.recipe;
  const double samples = real(std::min(recipe.train.batch_size, job.train.size()));
  double tokens = samples * real(job.train.total_tokens()) / real(job.train.size());
  if (row_kind(recipe.task) == RowKind::kPairs) tokens *= guess.rows_per_token;
  const double forward = 2 * real(plan.parameters) / guess.flops_per_second;
  double generation = 0;
  if (recipe.task == Task::kGrpo) {
    const double completions = samples * real(recipe.objective.group_size);
    const double at_once = real(plan.generation.sequences);
    const double reading = real(plan.parameters * element_bytes(plan.precision)) / guess.bytes_per_second;
    generation = tokens * forward + completions / at_once * guess.completion_tokens * (reading + at_once * forward);
    tokens += completions * guess.completion_tokens;
  }
  const double others = real(plan.trainable_parameters + (plan.teacher ? plan.teacher->parameters : 0));
  const double passes = 2 + count_extra_passes(recipe, job.train.size(), plan.steps) + others / real(plan.parameters);
  return real(plan.steps) * (generation + tokens * passes * forward);
}

}  // namespace

// The speeds bracket what docs/performance.md measures, and leave room for slower cores and small batches.
std::optional<std::array<double, 2>> estimate_cpu_seconds(const Job& job) {
  if (job.plan.device.backend.is_gpu || !job.model.has_tokenizer() || job.model.encoder) return std::nullopt;
  constexpr double kCoresThatScale = 8;
  constexpr double kShortCompletion = 8;
  const bool is_native = job.plan.precision == Precision::kBf16 && job.hardware.cpu_has_bf16;
  const double cores = usable_cores();
  const double useful_cores = std::min(cores, kCoresThatScale);
  const double longest = real(std::min(job.recipe.objective.max_new_tokens, job.model.spec.decoder().max_positions));
  const Guess fast{(is_native ? 300e9 : 70e9) * cores, 15e9 * useful_cores, 0.5, std::min(kShortCompletion, longest)};
  const Guess slow{(is_native ? 75e9 : 25e9) * useful_cores, 4e9 * useful_cores, 1, longest};
  return std::array{seconds_of(job, fast), seconds_of(job, slow)};
}

}  // namespace trainyard
