#include <QTest>
#include <map>
#include <random>
#include <set>

#include "plan/actions.h"
#include "plan/families/families.h"
#include "support/registry.h"

using namespace trainyard;

namespace {

/// A plan of random shape, layout and chunk size.
Plan random_plan(int seed) {
  std::mt19937 random(seed);
  const auto pick = [&](int low, int high) { return std::uniform_int_distribution<std::int64_t>(low, high)(random); };
  Json config = preset_config(pick(0, 1) == 0 ? "tiny-llama" : "tiny-gpt2");
  config.update({{"vocab_size", pick(3, 300)}, {"tie_word_embeddings", pick(0, 1) == 1}});
  config["num_hidden_layers"] = config["n_layer"] = pick(1, 4);
  config["intermediate_size"] = config["n_inner"] = pick(1, 100);

  Recipe recipe;
  if (pick(0, 1) == 1) recipe.model.lora = LoraSettings{.rank = pick(1, 5)};
  recipe.train.precision = pick(0, 1) == 0 ? Precision::kFp32 : Precision::kBf16;
  recipe.train.recompute = pick(0, 1) == 1;
  recipe.parallel = {.ranks = pick(1, 5), .zero = pick(0, 2), .chunk_size = pick(1, 60'000)};
  const ModelSpec model = describe_tensors(read_decoder(ModelConfig("config.json", config)), recipe.model.lora);
  return make_plan(recipe, model, {1, 10, 1'000'000'000});
}

std::map<TensorId, std::pair<std::size_t, Range>> places_in(const Plan& plan) {
  std::map<TensorId, std::pair<std::size_t, Range>> places;
  for (std::size_t chunk = 0; chunk < plan.chunks.size(); ++chunk) {
    for (const ChunkSlot& slot : plan.chunks[chunk].contents) places[slot.tensor] = {chunk, slot.range};
  }
  return places;
}

/// Follows an action list with no tensors, and says what first goes wrong.
class DryRun {
 public:
  explicit DryRun(const Plan& plan) : plan_(plan), places_(places_in(plan)) {}

  QString fault_in(const Actions& actions, std::size_t micro_batches) {
    for (const Action& action : actions) {
      if (const char* fault = apply(action)) return fault;
    }
    if (!open_.empty() || !reducing_.empty()) return "a gradient is left unreduced";
    if (!graphs_.empty()) return "a graph is left over";
    for (std::size_t block = 0; block < plan_.model.blocks.size(); ++block) {
      const std::size_t expected = block < plan_.model.first_trained_block() ? 0 : micro_batches;
      if (backward_passes_[block] != expected) return "a block has the wrong number of backward passes";
    }
    return {};
  }

 private:
  const char* apply(const Action& action) {
    const std::pair key(action.target, action.micro_batch);
    switch (action.kind) {
      case ActionKind::kOpenGradient:
        return open_.insert(action.target).second ? nullptr : "an open gradient is zeroed";
      case ActionKind::kStartReduce:
        reducing_.insert(action.target);
        return open_.erase(action.target) == 1 ? nullptr : "a closed gradient is reduced";
      case ActionKind::kFinishReduce:
        return reducing_.erase(action.target) == 1 ? nullptr : "a reduction ends that never began";
      case ActionKind::kForward:
      case ActionKind::kRecompute:
        graphs_.insert(key);
        return plan_.recompute && graphs_.size() > 1 ? "recomputation keeps two graphs" : nullptr;
      case ActionKind::kBackward:
        return graphs_.erase(key) == 1 ? backward(action.target) : "a backward pass has no graph";
      case ActionKind::kLoss:
        return backward(action.target);
      default:
        return nullptr;
    }
  }

  const char* backward(std::size_t block) {
    ++backward_passes_[block];
    for (const TensorGroup& group : plan_.model.blocks[block]) {
      const std::size_t chunk = places_.at(group.front()).first;
      if (plan_.chunks[chunk].trained && !open_.contains(chunk)) return "a backward pass meets a closed gradient";
    }
    return nullptr;
  }

  const Plan& plan_;
  std::map<TensorId, std::pair<std::size_t, Range>> places_;
  std::set<std::size_t> open_;
  std::set<std::size_t> reducing_;
  std::set<std::pair<std::size_t, std::size_t>> graphs_;
  std::map<std::size_t, std::size_t> backward_passes_;
};

Plan llama2_7b(std::int64_t ranks, std::int64_t zero) {
  Recipe recipe;
  recipe.train.precision = Precision::kBf16;
  recipe.parallel = {.ranks = ranks, .zero = zero};
  const Decoder decoder = read_decoder(ModelConfig("config.json", {{"model_type", "llama"}}));
  return make_plan(recipe, describe_tensors(decoder, {}), {1, 10, 80'000'000'000});
}

}  // namespace

class LayoutTest : public QObject {
  Q_OBJECT

 private slots:
  void chunksHoldEachTensorOnceAndApart() {
    for (int trial = 0; trial < 100; ++trial) {
      const Plan plan = random_plan(trial);
      std::size_t slots_seen = 0;
      for (const ChunkSpec& chunk : plan.chunks) {
        QCOMPARE(chunk.elements % plan.sharding.ranks, 0);
        std::int64_t end = 0;
        for (const ChunkSlot& slot : chunk.contents) {
          const TensorSpec& tensor = plan.model.tensors[slot.tensor];
          QVERIFY(slot.range.begin >= std::exchange(end, slot.range.end));
          QCOMPARE(slot.range.size(), tensor.elements());
          QCOMPARE(tensor.trained, chunk.trained);
          QCOMPARE(chunk.precision, tensor.adapter ? Precision::kFp32 : plan.precision);
          QVERIFY(tensor.decays() ? end <= chunk.decayed_elements : slot.range.begin >= chunk.decayed_elements);
        }
        QVERIFY(end <= chunk.elements);
        slots_seen += chunk.contents.size();
      }
      QCOMPARE(slots_seen, plan.model.tensors.size());
      QCOMPARE(places_in(plan).size(), plan.model.tensors.size());
    }
  }

  void groupsAreAdjacentAndATiedTensorIsAlone() {
    for (int trial = 0; trial < 100; ++trial) {
      const Plan plan = random_plan(trial);
      const auto places = places_in(plan);
      for (const BlockTensors& block : plan.model.blocks) {
        for (const TensorGroup& group : block) {
          for (std::size_t i = 1; i < group.size(); ++i) {
            QCOMPARE(places.at(group[i]).first, places.at(group[0]).first);
            QCOMPARE(places.at(group[i]).second.begin, places.at(group[i - 1]).second.end);
          }
        }
      }
      if (plan.model.decoder.tied) QCOMPARE(plan.chunks[places.at(plan.model.head).first].contents.size(), 1U);
    }
  }

  void everyGradientIsOpenWhenWrittenAndReducedAfter() {
    for (int trial = 0; trial < 200; ++trial) {
      const Plan plan = random_plan(trial);
      const std::size_t micro_batches = 1 + trial % 3;
      QCOMPARE(DryRun(plan).fault_in(training_actions(plan, micro_batches), micro_batches), "");
    }
  }

  void theDryRunNoticesAMissingAction() {
    const Plan plan = llama2_7b(2, 2);
    for (const ActionKind kind : {ActionKind::kOpenGradient, ActionKind::kStartReduce, ActionKind::kFinishReduce,
                                  ActionKind::kForward, ActionKind::kBackward}) {
      Actions actions = training_actions(plan, 1);
      actions.erase(std::ranges::find(actions, kind, &Action::kind));
      QVERIFY(!DryRun(plan).fault_in(actions, 1).isEmpty());
    }
  }

  void onlyStage2ReducesAfterEachMicroBatch() {
    for (const std::int64_t zero : {0, 1, 2}) {
      const Plan plan = llama2_7b(2, zero);
      const auto reductions = std::ranges::count(training_actions(plan, 3), ActionKind::kStartReduce, &Action::kind);
      QCOMPARE(reductions, std::ssize(plan.chunks) * (zero == 2 ? 3 : 1));
    }
  }

  void statesFollowTheZeroFormulas() {
    // Bytes a parameter on 4 ranks: bf16 weights 2, fp32 gradients 4, masters and two moments 12.
    const std::map<std::int64_t, double> expected = {{0, 2 + 4 + 12}, {1, 2 + 4 + 3}, {2, 2 + 1 + 3}};
    for (const auto& [zero, bytes] : expected) {
      const Plan plan = llama2_7b(4, zero);
      QCOMPARE(plan.parameters, 6'738'415'616);
      const auto states = static_cast<double>(plan.memory.weights + plan.memory.gradients + plan.memory.optimizer);
      QVERIFY(std::abs(states / static_cast<double>(plan.parameters) - bytes) < 1e-3);
    }
  }
};

TRAINYARD_TEST(LayoutTest)
#include "layout_test.moc"
