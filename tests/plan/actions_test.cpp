#include <QTest>
#include <set>

#include "model/parts/decoder_spec.h"
#include "plan/actions.h"
#include "plan/generation.h"
#include "plans.h"
#include "recipe/recipe.h"
#include "support/registry.h"

using namespace trainyard;
using enum ActionKind;
using testing::llama2_7b_plan;
using testing::random_plan;

namespace {

/// Simulates a stage's action list without tensors, and reports the first violated invariant.
class DryRun {
 public:
  DryRun(const Plan& plan, const OffloadPlan& offload_plan)
      : plan_(plan), offload_plan_(offload_plan), places_(testing::places_in(plan)) {}

  QString first_error(const Actions& actions, std::size_t backward_passes) {
    const std::int64_t resident = resident_bytes(plan_, offload_plan_).states();
    InFlight in_flight;
    for (const Action& action : actions) {
      if (const char* error = is_on_chunk(action.kind) ? on_chunk(action) : on_block(action)) return error;
      in_flight.update(action, plan_);
      if (offload_plan_.budget && resident + in_flight.total() > *offload_plan_.budget) return "the budget is exceeded";
    }
    if (!open_.empty() || !reducing_.empty()) return "a gradient is left unreduced";
    if (!arriving_.empty() || !gathered_.empty()) return "weights are left gathered";
    if (!graphs_.empty()) return "a graph is left over";
    for (std::size_t block = 0; block < plan_.model.blocks.size(); ++block) {
      const bool trains = plan_.stages[offload_plan_.stage].holds(block) && block >= plan_.model.first_trained_block();
      if (backward_passes_[block] != (trains ? backward_passes : 0)) return "a block runs backward too seldom or often";
    }
    return {};
  }

 private:
  const char* on_chunk(const Action& action) {
    const std::size_t chunk = action.target;
    switch (action.kind) {
      case kStartGather:
        return !gathered_.contains(chunk) && arriving_.insert(chunk).second ? nullptr : "weights are gathered twice";
      case kFinishGather:
        gathered_.insert(chunk);
        return arriving_.erase(chunk) == 1 ? nullptr : "a gather ends that never began";
      case kRelease:
        return gathered_.erase(chunk) == 1 ? nullptr : "absent or arriving weights are freed";
      case kInitGradient:
        return !reducing_.contains(chunk) && open_.insert(chunk).second ? nullptr : "a gradient in use is zeroed";
      case kStartReduce:
        reducing_.insert(chunk);
        return open_.erase(chunk) == 1 ? nullptr : "a closed gradient is reduced";
      case kFinishReduce:
        return reducing_.erase(chunk) == 1 ? nullptr : "a reduction ends that never began";
      default:
        return open_.contains(chunk) || reducing_.contains(chunk) ? "a tied gradient is summed too soon" : nullptr;
    }
  }

  const char* on_block(const Action& action) {
    if (!is_on_block(action.kind)) return nullptr;
    const bool is_backward = action.kind == kBackward || action.kind == kLoss;
    for (const TensorGroup& group : plan_.model.blocks[action.target]) {
      const std::size_t chunk = places_.at(group.front()).first;
      if (is_gathered(plan_, offload_plan_.shard_devices[chunk]) && !gathered_.contains(chunk))
        return "weights are absent";
      if (is_backward && plan_.chunks[chunk].trained && !open_.contains(chunk)) return "a gradient is closed";
    }
    if (is_backward) ++backward_passes_[action.target];
    const std::pair key(action.target, action.micro_batch);
    if (action.kind == kForward || action.kind == kRecompute) graphs_.insert(key);
    const auto is_recomputed = [&](const auto& graph) { return static_cast<bool>(plan_.recomputed[graph.first]); };
    if (std::ranges::count_if(graphs_, is_recomputed) > 1) return "recomputation keeps two graphs";
    return action.kind == kBackward && graphs_.erase(key) == 0 ? "a backward pass has no graph" : nullptr;
  }

  const Plan& plan_;
  const OffloadPlan& offload_plan_;
  std::map<TensorId, std::pair<std::size_t, Range>> places_;
  std::set<std::size_t> arriving_;
  std::set<std::size_t> gathered_;
  std::set<std::size_t> open_;
  std::set<std::size_t> reducing_;
  std::set<std::pair<std::size_t, std::size_t>> graphs_;
  std::map<std::size_t, std::size_t> backward_passes_;
};

std::int64_t count_of(ActionKind kind, const Actions& actions) {
  return std::ranges::count(actions, kind, &Action::kind);
}

/// How many actions after `from` the chunk is next used.
std::ptrdiff_t distance_to_use(const Plan& plan, const Actions& actions, std::size_t from, std::size_t chunk) {
  const auto uses = [&](const Action& action) {
    return is_on_block(action.kind) && std::ranges::count(plan.block_chunks[action.target], chunk) > 0;
  };
  return std::find_if(actions.begin() + from, actions.end(), uses) - actions.begin();
}

}  // namespace

class ActionsTest : public QObject {
  Q_OBJECT

 private slots:
  void everyBlockFindsItsWeightsAndGradientsWithinTheBudget() {
    for (int seed = 0; seed < 600; ++seed) {
      const Plan plan = random_plan(seed);
      const std::size_t count = 1 + seed % 4;
      for (std::size_t stage = 0; stage < plan.stages.size(); ++stage) {
        const OffloadPlan offload_plan = testing::random_offload_plan(plan, stage, seed);
        QCOMPARE(DryRun(plan, offload_plan).first_error(training_actions(plan, offload_plan, count), count), "");
        QCOMPARE(DryRun(plan, offload_plan).first_error(inference_actions(plan, offload_plan, count), 0), "");
      }
    }
  }

  void decodingFindsItsWeightsWithinTheBudget() {
    for (int seed = 0; seed < 300; ++seed) {
      const Plan plan = random_plan(seed);
      for (std::size_t stage = 0; stage < plan.stages.size(); ++stage) {
        const OffloadPlan offload_plan = testing::random_offload_plan(plan, stage, seed);
        const DecodingActions decoding = decoding_actions(plan, offload_plan, std::int64_t{1} << seed % 22);
        Actions all;
        for (const Actions& part : {decoding.start, decoding.pass, decoding.pass, decoding.finish}) {
          all.insert(all.end(), part.begin(), part.end());
        }
        QCOMPARE(DryRun(plan, offload_plan).first_error(all, 0), "");
        for (InFlight now; const Action& action : all) {
          now.update(action, plan);
          QVERIFY(now.weights <= decoding.gathered_bytes);
        }
      }
    }
  }

  void decodingGathersOnceWhatFits() {
    const Plan plan = llama2_7b_plan({.ranks = 2, .zero = 3});
    const auto gathers_per_token = [&](std::int64_t gigabytes) {
      return count_of(kStartGather, decoding_actions(plan, make_offload_plan(plan, 0, 0), gigabytes << 30).pass);
    };
    QCOMPARE(gathers_per_token(0), std::ssize(plan.chunks));
    QVERIFY(gathers_per_token(6) > 0 && gathers_per_token(6) < gathers_per_token(0) * 2 / 3);
    QCOMPARE(gathers_per_token(13), 0);
  }

  void thePlanCountsTheKvCache() {
    const auto plan_for = [](GenerationLoad load) {
      Recipe recipe;
      recipe.model.lora = LoraSettings();
      recipe.train.precision = Precision::kBf16;
      recipe.train.recompute = true;
      recipe.train.micro_batch_size = 1;
      recipe.parallel = {.device = DeviceType::kCuda, .ranks = 2, .zero = 0};
      Workload workload = testing::small_workload();
      workload.generation = load;
      return make_plan(recipe, make_model_spec(testing::llama2_7b().decoder(), recipe.model.lora), workload,
                       {Backend::cuda(89), 80 * testing::kGigabyte});
    };
    // Keys and values of 4,096 features, in 32 layers.
    constexpr std::int64_t kTokenBytes = std::int64_t{2} * 4096 * 2 * 32;
    const std::int64_t training_peak = plan_for({}).peak().total();
    QCOMPARE(kv_cache_bytes(plan_for({4, 10, 20})), kTokenBytes * 2 * 30);

    const Plan many = plan_for({1000, 10, 20});
    QVERIFY(many.generation.sequences > 2 && many.generation.sequences < 64);
    QCOMPARE(many.peak().total(), training_peak);

    const Plan long_replies = plan_for({1000, 10, 100'000});
    QCOMPARE(long_replies.generation.sequences, 1);
    QCOMPARE(kv_cache_bytes(long_replies), kTokenBytes * long_replies.model.decoder().max_positions);
    QVERIFY(long_replies.peak().total() > long_replies.peak().states() + kv_cache_bytes(long_replies));
  }

  void theDryRunDetectsAMissingAction() {
    const Plan plan = llama2_7b_plan({.ranks = 2, .zero = 3});
    const OffloadPlan offload_plan = make_offload_plan(plan, 0, 0);
    for (const ActionKind kind :
         {kStartGather, kFinishGather, kRelease, kInitGradient, kStartReduce, kFinishReduce, kForward, kBackward}) {
      Actions actions = training_actions(plan, offload_plan, 1);
      actions.erase(std::ranges::find(actions, kind, &Action::kind));
      QVERIFY(!DryRun(plan, offload_plan).first_error(actions, 1).isEmpty());
    }
  }

  void onlyShardedGradientsAreReducedAfterEachMicroBatch() {
    for (const std::int64_t zero : {0, 1, 2, 3}) {
      const Plan plan = llama2_7b_plan({.ranks = 2, .zero = zero});
      QCOMPARE(count_of(kStartReduce, training_actions(plan, make_offload_plan(plan, 0, 0), 3)),
               std::ssize(plan.chunks) * (zero >= 2 ? 3 : 1));
    }
  }

  void gathersAndReductionsOverlapWithCompute() {
    const Plan plan = llama2_7b_plan({.ranks = 4, .zero = 3});
    std::map<std::pair<bool, std::size_t>, int> started_at;
    int computed = 0;
    std::set<std::size_t> exposed;
    for (const Action& action : training_actions(plan, make_offload_plan(plan, 0, 0), 2)) {
      const std::pair key(action.kind == kStartGather || action.kind == kFinishGather, action.target);
      if (is_on_block(action.kind)) ++computed;
      if (action.kind == kStartGather || action.kind == kStartReduce) started_at[key] = computed;
      if ((action.kind == kFinishGather || action.kind == kFinishReduce) && started_at[key] == computed) {
        exposed.insert(plan.chunks[action.target].first_block);
      }
    }
    // The first gather and the last reduction have no compute to overlap with.
    QCOMPARE(exposed, std::set<std::size_t>{0});
  }

  void aLargerBudgetGathersLessAndThenKeepsShardsOnTheDevice() {
    const Plan plan = llama2_7b_plan({.ranks = 2, .zero = 3, .placement = Placement::kConst});
    const auto at = [&](std::int64_t gigabytes) { return make_offload_plan(plan, 0, gigabytes * 1'000'000'000); };
    const auto gathers = [&](std::int64_t budget) {
      return count_of(kStartGather, training_actions(plan, at(budget), 2));
    };
    const auto on_device = [&](std::int64_t budget) {
      return std::ranges::count(at(budget).shard_devices, Tier::kDevice);
    };
    QVERIFY(gathers(0) > gathers(6) && gathers(6) > gathers(12) && gathers(12) > gathers(20));
    QCOMPARE(gathers(20), std::ssize(plan.chunks));
    QCOMPARE(on_device(12), 0);
    QVERIFY(on_device(20) > 0 && on_device(40) > on_device(20));
    QCOMPARE(on_device(80), std::ssize(plan.chunks));
  }

  void theChunkWhoseNextUseIsFarthestIsEvicted() {
    const Plan plan = llama2_7b_plan({.ranks = 2, .zero = 3, .placement = Placement::kAuto});
    const Actions actions = training_actions(plan, make_offload_plan(plan, 0, 6'000'000'000), 2);
    std::set<std::size_t> present;
    int evictions = 0;
    for (std::size_t i = 0; i < actions.size(); ++i) {
      if (actions[i].kind == kStartGather) present.insert(actions[i].target);
      if (actions[i].kind != kRelease) continue;
      const std::ptrdiff_t own = distance_to_use(plan, actions, i, actions[i].target);
      present.erase(actions[i].target);
      for (const std::size_t kept : present) QVERIFY(distance_to_use(plan, actions, i, kept) <= own);
      if (own < std::ssize(actions)) ++evictions;
    }
    QVERIFY(evictions > 0);
  }
};

TRAINYARD_TEST(ActionsTest)
#include "actions_test.moc"
