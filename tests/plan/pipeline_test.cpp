#include <QTest>
#include <deque>

#include "plan/actions.h"
#include "plans.h"
#include "support/registry.h"

using namespace trainyard;
using enum ActionKind;

namespace {

/// A call that returns only once all of `ranks` are in it.
struct Call {
  std::vector<std::size_t> ranks;
  bool is_message = false;
  bool sends = false;
  /// What the caller intends to transfer. NCCL never sees this, so matching calls must agree by order alone.
  std::tuple<ActionKind, std::size_t, std::size_t> payload;
};

/// Simulates a layout's ranks under rules at least as strict as NCCL's: nothing is buffered, tagged or grouped, a rank
/// is in one call at a time, and a collective blocks from its start. Ranks do not branch, so if one interleaving
/// terminates, all do.
class Simulation {
 public:
  /// The last rank of each stage has no samples from micro-batch `empty_from` on.
  Simulation(const std::vector<Actions>& by_stage, std::size_t data_size, std::size_t empty_from)
      : stages_(by_stage.size()), data_size_(data_size), calls_(stages_ * data_size) {
    for (std::size_t rank = 0; rank < calls_.size(); ++rank) {
      for (const Action& action : by_stage[rank / data_size]) {
        const bool is_empty = rank % data_size == data_size - 1 && action.micro_batch >= empty_from;
        if (is_on_chunk(action.kind) || !is_empty) add_call(rank, action);
      }
    }
  }

  QString outcome() {
    for (bool moved = true; std::exchange(moved, false);) {
      for (const std::deque<Call>& own : calls_) {
        if (own.empty()) continue;
        const Call call = own.front();
        if (!all_have_arrived(call)) continue;
        for (const std::size_t rank : call.ranks) {
          if (calls_[rank].front().payload != call.payload) return "mixed up";
          calls_[rank].pop_front();
        }
        moved = true;
      }
    }
    return std::ranges::all_of(calls_, &std::deque<Call>::empty) ? "ends" : "deadlock";
  }

 private:
  void add_call(std::size_t rank, const Action& action) {
    const auto [kind, target, micro_batch] = action;
    const std::size_t data_rank = rank % data_size_;
    std::deque<Call>& calls = calls_[rank];
    if (kind == kSendOutput || kind == kReceiveOutput) {
      const std::size_t lower = kind == kSendOutput ? rank : rank - data_size_;
      calls.push_back({{lower, lower + data_size_}, true, kind == kSendOutput, {kSendOutput, target, micro_batch}});
    } else if (kind == kSendGradient || kind == kReceiveGradient) {
      const std::size_t lower = kind == kReceiveGradient ? rank : rank - data_size_;
      calls.push_back({{lower, lower + data_size_}, true, kind == kSendGradient, {kSendGradient, target, micro_batch}});
    } else if (kind == kAllReduceTied) {
      calls.push_back({.ranks = {data_rank, (stages_ - 1) * data_size_ + data_rank}, .payload = {kind, target, 0}});
    } else if (kind == kStartReduce || kind == kStartGather) {
      calls.push_back({.payload = {kind, target, 0}});
      for (std::size_t peer = 0; peer < data_size_; ++peer) calls.back().ranks.push_back(rank - data_rank + peer);
    }
  }

  [[nodiscard]] bool all_have_arrived(const Call& call) const {
    int senders = 0;
    for (const std::size_t rank : call.ranks) {
      const std::deque<Call>& theirs = calls_.at(rank);
      if (theirs.empty() || theirs.front().ranks != call.ranks || theirs.front().is_message != call.is_message) {
        return false;
      }
      senders += theirs.front().sends ? 1 : 0;
    }
    return senders == (call.is_message ? 1 : 0);
  }

  std::size_t stages_;
  std::size_t data_size_;
  std::vector<std::deque<Call>> calls_;
};

std::vector<Actions> training_lists(const Plan& plan, std::size_t micro_batches) {
  std::vector<Actions> lists;
  lists.reserve(plan.stages.size());
  for (std::size_t stage = 0; stage < plan.stages.size(); ++stage) {
    lists.push_back(training_actions(plan, make_offload_plan(plan, stage, 0), micro_batches));
  }
  return lists;
}

/// "F0 F1 B0 B1": the order of a stage's passes.
QString passes_in(const Actions& actions, Stage stage) {
  QStringList passes;
  for (const Action& action : actions) {
    if (action.target != stage.first || (action.kind != kForward && action.kind != kBackward)) continue;
    passes.append((action.kind == kForward ? "F" : "B") + QString::number(action.micro_batch));
  }
  return passes.join(' ');
}

}  // namespace

class PipelineTest : public QObject {
  Q_OBJECT

 private slots:
  void noLayoutDeadlocksOrMixesUpMessages() {
    for (int seed = 0; seed < 200; ++seed) {
      const Plan plan = testing::random_plan(seed);
      for (std::size_t count = 1; count <= plan.stages.size() + 3; ++count) {
        // A step, a validation and the next step, with nothing between them to keep the stages together.
        std::vector<Actions> lists = training_lists(plan, count);
        for (std::size_t stage = 0; stage < lists.size(); ++stage) {
          const Actions step = lists[stage];
          const Actions validation = inference_actions(plan, make_offload_plan(plan, stage, 0), count);
          for (const Actions& next : {validation, step})
            lists[stage].insert(lists[stage].end(), next.begin(), next.end());
        }
        for (std::size_t empty_from = 0; empty_from <= count; ++empty_from) {
          QCOMPARE(Simulation(lists, plan.sharding.ranks, empty_from).outcome(), "ends");
        }
      }
    }
  }

  void theSimulationDetectsDeadlockAndMismatchedMessages() {
    const Plan plan = testing::llama2_7b_plan({.ranks = 2, .zero = 1, .pipeline = 2});
    const auto outcome_of_swapping = [&](ActionKind kind, std::size_t micro_batch) {
      std::vector<Actions> lists = training_lists(plan, 3);
      const std::size_t border = plan.stages[1].first - 1;
      std::iter_swap(std::ranges::find(lists[1], Action{kSendGradient, border, 0}),
                     std::ranges::find(lists[1], Action{kind, border, micro_batch}));
      return Simulation(lists, 1, 3).outcome();
    };
    QCOMPARE(outcome_of_swapping(kReceiveOutput, 1), "deadlock");
    QCOMPARE(outcome_of_swapping(kSendGradient, 1), "mixed up");
  }

  void stagesFollow1F1B() {
    const Plan plan = testing::llama2_7b_plan({.ranks = 3, .zero = 1, .pipeline = 3});
    const std::vector<Actions> lists = training_lists(plan, 4);
    QCOMPARE(passes_in(lists[0], plan.stages[0]), "F0 F1 F2 B0 F3 B1 B2 B3");
    QCOMPARE(passes_in(lists[1], plan.stages[1]), "F0 F1 B0 F2 B1 F3 B2 B3");
    QCOMPARE(passes_in(lists[2], plan.stages[2]), "F0 B0 F1 B1 F2 B2 F3 B3");
  }
};

TRAINYARD_TEST(PipelineTest)
#include "pipeline_test.moc"
