#include "plan/layout_search.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "plan/actions.h"
#include "plan/device_choice.h"
#include "plan/memory.h"
#include "plan/step_time.h"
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

/// Budgets of 2^n and 1.5 x 2^n tokens, which rows of a round length fill. First those from the backend's own down to
/// the longest sample. Then larger ones, which only pay where each micro-batch costs a round of collectives.
std::vector<std::int64_t> token_budgets(const Plan& plan, const Recipe& recipe, const Workload& workload) {
  const std::int64_t usual = plan.device.backend.micro_batch_rows;
  std::vector<std::int64_t> budgets;
  for (std::int64_t tokens = usual; tokens > workload.longest_sample(); tokens /= 2) {
    budgets.insert(budgets.end(), {tokens, std::max(tokens / 4 * 3, workload.longest_sample())});
  }
  budgets.push_back(workload.longest_sample());
  for (const std::int64_t tokens : {usual / 2 * 3, usual * 2, usual * 3, usual * 4}) {
    if (plan.device.backend.is_gpu && tokens > workload.longest_sample()) budgets.push_back(tokens);
  }
  if (plan.stages.size() > 1) {
    // Stages wait while the pipeline fills and drains, which takes the less of a step the more micro-batches it has.
    constexpr std::int64_t kMicroBatchesPerStage = 2;
    const std::int64_t parts = kMicroBatchesPerStage * std::ssize(plan.stages) * plan.sharding.ranks;
    const std::int64_t most = (recipe.train.batch_size * workload.mean_sample() + parts - 1) / parts;
    for (std::int64_t& tokens : budgets) tokens = std::min(tokens, most);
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
    // The worst that the budget allows, so that it also holds for steps that the planner has not seen.
    const std::int64_t rows = std::max(tokens, workload.longest_sample());
    const Load full{rows, rows, audio != nullptr ? rows * audio->stack : 0, rows / workload.mean_sample()};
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
        fewest_layers_(recipe.train.recompute == true ? std::ssize(plan.costs) : recipe.train.recompute_layers),
        most_layers_(plan.device.backend.is_gpu && !recipe.train.recompute && fewest_layers_ == 0
                         ? std::ssize(plan.costs)
                         : fewest_layers_) {}

  void run() {
    // The CPU's collectives take the cores that compute, so overlap would only cost memory there.
    plan_.reducing_bytes = plan_.device.backend.is_gpu ? largest_reduction(plan_) : 0;
    keep_stages_that_the_host_can_hold();
    const Candidate leanest = find_leanest();
    if (peak_of(leanest) > plan_.device.bytes || exceeds_given_budget()) plan_.reducing_bytes = 0;
    apply(peak_of(leanest) > plan_.device.comfortable_bytes() ? leanest : find_fastest(leanest));
  }

 private:
  /// Under offload, ZeRO 3 moves frozen weights to the host too.
  void keep_stages_that_the_host_can_hold() {
    std::vector<std::int64_t> held = zero_stages_;
    std::erase_if(held, [&](std::int64_t zero) {
      apply({zero, &micro_batches_.front()});
      return resident_bytes(plan_, choose_residence(plan_, 0, 0)).host > plan_.device.host_bytes;
    });
    if (!held.empty()) zero_stages_ = held;
  }

  [[nodiscard]] Candidate find_leanest() {
    const MicroBatches& smallest =
        *std::ranges::min_element(micro_batches_, {}, [](const MicroBatches& one) { return one.limits.tokens; });
    const auto with_zero = [&](std::int64_t zero) { return Candidate{zero, &smallest, most_layers_}; };
    return with_zero(std::ranges::min(zero_stages_, {}, [&](std::int64_t zero) { return peak_of(with_zero(zero)); }));
  }

  /// `fastest` is one that has room.
  [[nodiscard]] Candidate find_fastest(Candidate fastest) {
    double shortest = std::numeric_limits<double>::infinity();
    for (const std::int64_t zero : zero_stages_) {
      for (const MicroBatches& micro_batches : micro_batches_) {
        const std::optional<Candidate> candidate = with_fewest_layers({zero, &micro_batches, most_layers_});
        if (!candidate) continue;
        if (!plan_.device.backend.is_gpu) return *candidate;
        apply(*candidate);
        plan_.memory = plan_memory(plan_, recipe_.parallel, micro_batches.heaviest);
        if (const double seconds = estimate_step(plan_, workload_).seconds; seconds < kClearlyFaster * shortest) {
          shortest = seconds;
          fastest = *candidate;
        }
      }
    }
    return fastest;
  }

  /// Empty if it has no room even as it is.
  [[nodiscard]] std::optional<Candidate> with_fewest_layers(Candidate candidate) {
    const auto has_room = [&](std::int64_t layers) {
      return peak_of({candidate.zero, candidate.micro_batches, layers}) <= plan_.device.comfortable_bytes();
    };
    if (has_room(fewest_layers_)) return Candidate{candidate.zero, candidate.micro_batches, fewest_layers_};
    if (!has_room(candidate.recomputed_layers)) return std::nullopt;
    for (std::int64_t too_few = fewest_layers_; candidate.recomputed_layers - too_few > 1;) {
      const std::int64_t middle = std::midpoint(too_few, candidate.recomputed_layers);
      (has_room(middle) ? candidate.recomputed_layers : too_few) = middle;
    }
    return candidate;
  }

  /// With placement keeping as little on the device as the recipe allows.
  [[nodiscard]] std::int64_t peak_of(const Candidate& candidate) {
    apply(candidate);
    const std::int64_t budget = plan_.placement == Placement::kConst ? recipe_.parallel.device_budget.value_or(0) : 0;
    std::int64_t peak = 0;
    for (std::size_t stage = 0; stage < plan_.stages.size(); ++stage) {
      const Residence residence = choose_residence(plan_, stage, budget);
      peak = std::max(peak, estimate_memory(plan_, residence, candidate.micro_batches->heaviest).peak.total());
    }
    return peak;
  }

  [[nodiscard]] bool exceeds_given_budget() const {
    const std::optional<std::int64_t> budget = recipe_.parallel.device_budget;
    for (std::size_t stage = 0; stage < plan_.stages.size() && budget && has_budget(plan_.placement); ++stage) {
      if (least_budget(plan_, stage) > *budget) return true;
    }
    return false;
  }

  void apply(const Candidate& candidate) {
    plan_.zero = candidate.zero;
    plan_.sharding = Sharding::for_stage(candidate.zero, plan_.sharding.ranks, plan_.placement);
    plan_.packing = candidate.micro_batches->limits;
    // A stage's first layers, since by their backward pass the later ones have let go of their activations.
    const std::size_t head = plan_.costs.size() - 1;
    plan_.recomputed.assign(plan_.costs.size(), false);
    for (const Stage& stage : plan_.stages) {
      std::int64_t left = candidate.recomputed_layers;
      const std::size_t end = std::min(stage.end, head);
      for (std::size_t block = std::max(stage.first, plan_.model.first_trained_block()); block < end; ++block) {
        plan_.recomputed[block] = plan_.costs[block].kept_bytes > 0 && left-- > 0;
      }
    }
  }

  Plan& plan_;
  const Recipe& recipe_;
  const Workload& workload_;
  std::vector<std::int64_t> zero_stages_;
  std::vector<MicroBatches> micro_batches_;
  std::int64_t fewest_layers_;
  std::int64_t most_layers_;
};

}  // namespace

void choose_layout(Plan& plan, const Recipe& recipe, const Workload& workload) {
  LayoutSearch(plan, recipe, workload).run();
}

Plan make_fastest_plan(const Recipe& recipe, const ModelSpec& model, const Workload& workload,
                       const Hardware& hardware) {
  // A pipeline's waits are estimated more roughly than the rest.
  constexpr double kWorthAPipeline = 0.95;
  const auto seconds = [](const Plan& plan) {
    return plan.peak().total() <= plan.device.bytes ? plan.step.seconds : std::numeric_limits<double>::infinity();
  };
  Plan fastest = make_plan(recipe, model, workload, device_of_ranks(recipe, hardware));
  const std::int64_t most_stages =
      recipe.parallel.pipeline ? 1 : std::min(*recipe.parallel.ranks, std::ssize(model.blocks));
  for (std::int64_t stages = 2; stages <= most_stages; ++stages) {
    if (*recipe.parallel.ranks % stages != 0) continue;
    Recipe cut = recipe;
    cut.parallel.pipeline = stages;
    cut.parallel.zero = 1;
    Plan plan = make_plan(cut, model, workload, device_of_ranks(cut, hardware));
    if (seconds(plan) < kWorthAPipeline * seconds(fastest)) fastest = std::move(plan);
  }
  return fastest;
}

}  // namespace trainyard
