#include "plan/layout_search.h"

#include <algorithm>
#include <limits>
#include <map>
#include <numeric>
#include <utility>

#include "plan/actions.h"
#include "plan/device_choice.h"
#include "plan/memory.h"
#include "plan/rollout_limits.h"
#include "plan/step_time.h"
#include "plan/teacher_plan.h"
#include "recipe/recipe.h"

namespace trainyard {
namespace {

/// A later candidate must be this much faster to win, since the estimate is not exact and the order is by preference.
constexpr double kClearlyFaster = 0.98;

struct MicroBatches {
  PackingLimits limits;
  std::vector<Load> heaviest;
};

struct Candidate {
  std::int64_t zero = 0;
  const MicroBatches* micro_batches = nullptr;
  std::int64_t recomputed_layers = 0;  ///< On each stage.
};

/// Returns candidate micro-batch sizes of 2^n and 1.5 x 2^n tokens, which round sequence lengths fill exactly. They run
/// from the backend's preferred size down to the longest sample. Larger ones come last, since they only help when every
/// micro-batch costs a round of collectives.
std::vector<std::int64_t> token_budgets(const Plan& plan, const Recipe& recipe, const Workload& workload) {
  const std::int64_t preferred = plan.device.backend.micro_batch_rows;
  std::vector<std::int64_t> budgets;
  for (std::int64_t tokens = preferred; tokens > workload.longest_sample(); tokens /= 2) {
    budgets.insert(budgets.end(), {tokens, std::max(tokens / 4 * 3, workload.longest_sample())});
  }
  budgets.push_back(workload.longest_sample());
  for (const std::int64_t tokens : {preferred / 2 * 3, preferred * 2, preferred * 3, preferred * 4}) {
    if (plan.device.backend.is_gpu && tokens > workload.longest_sample()) budgets.push_back(tokens);
  }
  if (plan.stages.size() > 1) {
    // More micro-batches make the pipeline bubble a smaller part of the step.
    constexpr std::int64_t kMicroBatchesPerStage = 2;
    const std::int64_t parts = kMicroBatchesPerStage * std::ssize(plan.stages) * plan.sharding.ranks;
    const std::int64_t max_tokens =
        (recipe.train.batch_size * workload.group_size * workload.mean_sample() + parts - 1) / parts;
    for (std::int64_t& tokens : budgets) tokens = std::min(tokens, max_tokens);
  }
  budgets.erase(std::ranges::unique(budgets).begin(), budgets.end());
  return budgets;
}

std::vector<MicroBatches> micro_batch_choices(const Plan& plan, const Recipe& recipe, const Workload& workload) {
  const TrainSettings& train = recipe.train;
  if (train.micro_batch_size || train.micro_batch_tokens) {
    const PackingLimits limits{plan.sharding.ranks, train.micro_batch_size.value_or(0),
                               train.micro_batch_size ? 0 : *train.micro_batch_tokens};
    return {{limits, workload.heaviest_loads(limits, plan.stages.size())}};
  }
  const AudioSpec* audio = plan.model.audio();
  std::vector<MicroBatches> choices;
  for (const std::int64_t tokens : token_budgets(plan, recipe, workload)) {
    // Assumes the worst case for the budget, so that the estimate also holds for steps that the planner has not seen.
    Load full = workload.full_load(tokens);
    if (audio != nullptr) full.frames = full.rows * audio->stack;
    choices.push_back({{.ranks = plan.sharding.ranks, .tokens = tokens}, std::vector(plan.stages.size() + 1, full)});
  }
  return choices;
}

class LayoutSearch {
 public:
  LayoutSearch(Plan& plan, const Recipe& recipe, const Workload& workload)
      : plan_(plan),
        recipe_(recipe),
        workload_(workload),
        zero_stages_(recipe.parallel.zero ? std::vector{*recipe.parallel.zero} : std::vector<std::int64_t>{2, 1, 3}),
        micro_batches_(micro_batch_choices(plan, recipe, workload)),
        min_recomputed_(recipe.train.recompute == true ? std::ssize(plan.costs) : recipe.train.recompute_layers),
        max_recomputed_(plan.device.backend.is_gpu && !recipe.train.recompute && min_recomputed_ == 0
                            ? std::ssize(plan.costs)
                            : min_recomputed_) {}

  void run() {
    // On the CPU, collectives use the same cores as compute, so overlap would only cost memory.
    plan_.reducing_bytes = plan_.device.backend.is_gpu ? largest_reduction(plan_) : 0;
    drop_zero_stages_exceeding_host();
    if (plan_.teacher) make_room_beside_teacher();
    const Candidate smallest = find_smallest();
    if (peak_of(smallest) > plan_.device.bytes || exceeds_given_budget()) plan_.reducing_bytes = 0;
    apply(peak_of(smallest) > plan_.device.target_bytes() ? smallest : find_fastest(smallest));
  }

 private:
  /// Under offload, ZeRO 3 moves frozen weights to the host too.
  void drop_zero_stages_exceeding_host() {
    std::vector<std::int64_t> fitting = zero_stages_;
    std::erase_if(fitting, [&](std::int64_t zero) {
      apply({zero, &micro_batches_.front()});
      return resident_bytes(plan_, make_offload_plan(plan_, 0, 0)).host + teacher_bytes(plan_, 0).host >
             plan_.device.host_bytes;
    });
    if (!fitting.empty()) zero_stages_ = fitting;
  }

  /// Shards the teacher, and then offloads it, if no layout fits otherwise and that saves memory.
  void make_room_beside_teacher() {
    std::int64_t peak = peak_of(find_smallest());
    for (const TeacherLayout layout : {TeacherLayout::kSharded, TeacherLayout::kOffloaded}) {
      if (peak <= plan_.device.target_bytes()) return;
      if (layout == TeacherLayout::kOffloaded && !plan_.device.backend.is_gpu) return;
      const TeacherLayout before = std::exchange(min_teacher_layout_, layout);
      const std::int64_t now = peak_of(find_smallest());
      if (now >= peak) min_teacher_layout_ = before;
      peak = std::min(peak, now);
    }
  }

  [[nodiscard]] double seconds_of(const Candidate& candidate) {
    apply(candidate);
    const GenerationLimits narrow = plan_.generation;
    if (workload_.rollouts.prompts > 0) widen_for_rollouts(plan_, recipe_, workload_);
    plan_.memory = plan_memory(plan_, recipe_.parallel, candidate.micro_batches->heaviest);
    const double seconds = estimate_step(plan_, workload_).seconds;
    plan_.generation = narrow;
    return seconds;
  }

  [[nodiscard]] Candidate find_smallest() {
    const MicroBatches& fewest_tokens =
        *std::ranges::min_element(micro_batches_, {}, [](const MicroBatches& one) { return one.limits.tokens; });
    const auto with_zero = [&](std::int64_t zero) { return Candidate{zero, &fewest_tokens, max_recomputed_}; };
    return with_zero(std::ranges::min(zero_stages_, {}, [&](std::int64_t zero) { return peak_of(with_zero(zero)); }));
  }

  /// `fastest` is a fallback that is known to fit.
  [[nodiscard]] Candidate find_fastest(Candidate fastest) {
    double shortest = std::numeric_limits<double>::infinity();
    for (const std::int64_t zero : zero_stages_) {
      for (const MicroBatches& micro_batches : micro_batches_) {
        const std::optional<Candidate> candidate = with_min_recomputation({zero, &micro_batches, max_recomputed_});
        if (!candidate) continue;
        if (!plan_.device.backend.is_gpu) return *candidate;
        if (const double seconds = seconds_of(*candidate); seconds < kClearlyFaster * shortest) {
          shortest = seconds;
          fastest = *candidate;
        }
      }
    }
    return fastest;
  }

  /// Returns nothing if the candidate does not fit even with all of its recomputed layers.
  [[nodiscard]] std::optional<Candidate> with_min_recomputation(Candidate candidate) {
    const auto fits = [&](std::int64_t layers) {
      return peak_of({candidate.zero, candidate.micro_batches, layers}) <= plan_.device.target_bytes();
    };
    if (fits(min_recomputed_)) return Candidate{candidate.zero, candidate.micro_batches, min_recomputed_};
    if (!fits(candidate.recomputed_layers)) return std::nullopt;
    for (std::int64_t too_few = min_recomputed_; candidate.recomputed_layers - too_few > 1;) {
      const std::int64_t middle = std::midpoint(too_few, candidate.recomputed_layers);
      (fits(middle) ? candidate.recomputed_layers : too_few) = middle;
    }
    return candidate;
  }

  /// Returns the peak with as much offloaded as the recipe allows.
  [[nodiscard]] std::int64_t peak_of(const Candidate& candidate) {
    apply(candidate);
    const std::int64_t budget = plan_.placement == Placement::kConst ? recipe_.parallel.device_budget.value_or(0) : 0;
    std::int64_t peak = 0;
    for (std::size_t stage = 0; stage < plan_.stages.size(); ++stage) {
      const OffloadPlan offload_plan = make_offload_plan(plan_, stage, budget);
      peak = std::max(peak, estimate_memory(plan_, offload_plan, candidate.micro_batches->heaviest).peak.total());
    }
    return peak;
  }

  [[nodiscard]] bool exceeds_given_budget() const {
    const std::optional<std::int64_t> budget = recipe_.parallel.device_budget;
    for (std::size_t stage = 0; stage < plan_.stages.size() && budget && has_budget(plan_.placement); ++stage) {
      if (min_budget(plan_, stage) > *budget) return true;
    }
    return false;
  }

  void apply(const Candidate& candidate) {
    plan_.zero = candidate.zero;
    plan_.sharding = Sharding::for_stage(candidate.zero, plan_.sharding.ranks, plan_.placement);
    plan_.packing = candidate.micro_batches->limits;
    if (plan_.teacher) {
      const TeacherLayout layout = std::max(layout_like(plan_), min_teacher_layout_);
      if (!teachers_.contains(layout)) teachers_[layout] = with_layout(*plan_.teacher, layout);
      plan_.teacher = teachers_[layout];
    }
    // Recomputes a stage's first layers, since the later ones have freed their activations by then.
    const std::size_t head = plan_.costs.size() - 1;
    plan_.recomputed.assign(plan_.costs.size(), false);
    for (const Stage& stage : plan_.stages) {
      std::int64_t left = candidate.recomputed_layers;
      const std::size_t end = std::min(stage.end, head);
      for (std::size_t block = std::max(stage.first, plan_.model.first_trained_block()); block < end; ++block) {
        plan_.recomputed[block] = plan_.costs[block].saved_bytes > 0 && left-- > 0;
      }
    }
  }

  Plan& plan_;
  const Recipe& recipe_;
  const Workload& workload_;
  std::vector<std::int64_t> zero_stages_;
  std::vector<MicroBatches> micro_batches_;
  std::int64_t min_recomputed_;
  std::int64_t max_recomputed_;
  TeacherLayout min_teacher_layout_ = TeacherLayout::kReplicated;
  std::map<TeacherLayout, std::shared_ptr<const Plan>> teachers_;
};

}  // namespace

void choose_layout(Plan& plan, const Recipe& recipe, const Workload& workload) {
  LayoutSearch(plan, recipe, workload).run();
}

Plan make_fastest_plan(const Recipe& recipe, const ModelSpec& model, const Workload& workload,
                       const Hardware& hardware) {
  // The pipeline bubble is estimated less accurately than the rest, so a pipeline needs a larger margin.
  constexpr double kPipelineMargin = 0.95;
  const auto seconds = [](const Plan& plan) {
    return plan.peak().total() <= plan.device.bytes ? plan.step.seconds : std::numeric_limits<double>::infinity();
  };
  Plan fastest = make_plan(recipe, model, workload, rank_device_for(recipe, hardware));
  std::int64_t max_stages = recipe.parallel.pipeline ? 1 : std::min(*recipe.parallel.ranks, std::ssize(model.blocks));
  if (workload.teacher) max_stages = std::min(max_stages, std::ssize(workload.teacher->blocks));
  for (std::int64_t stages = 2; stages <= max_stages; ++stages) {
    if (*recipe.parallel.ranks % stages != 0) continue;
    Recipe pipelined = recipe;
    pipelined.parallel.pipeline = stages;
    pipelined.parallel.zero = 1;
    Plan plan = make_plan(pipelined, model, workload, rank_device_for(pipelined, hardware));
    if (seconds(plan) < kPipelineMargin * seconds(fastest)) fastest = std::move(plan);
  }
  return fastest;
}

}  // namespace trainyard
