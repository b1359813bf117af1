#include <QTest>
#include <random>

#include "plans.h"
#include "support/registry.h"
#include "support/scratch.h"

using namespace trainyard;
using testing::places_in;
using testing::random_plan;

namespace {

std::int64_t slowest(const std::vector<BlockCost>& costs, const std::vector<Stage>& stages) {
  std::int64_t max_load = 0;
  for (const Stage& stage : stages) {
    std::int64_t load = 0;
    for (std::size_t block = stage.first; block < stage.end; ++block) load += costs[block].multiply_adds;
    max_load = std::max(max_load, load);
  }
  return max_load;
}

/// Finds the best split by brute force.
std::int64_t best_slowest(const std::vector<BlockCost>& costs, std::size_t count) {
  std::int64_t best = slowest(costs, {{0, costs.size()}});
  for (unsigned cuts = 0; cuts < 1U << (costs.size() - 1); ++cuts) {
    std::vector<Stage> stages = {{0, 1}};
    for (std::size_t block = 1; block < costs.size(); ++block) {
      if ((cuts >> (block - 1) & 1U) != 0) stages.push_back({block, block});
      ++stages.back().end;
    }
    if (stages.size() == count) best = std::min(best, slowest(costs, stages));
  }
  return best;
}

}  // namespace

class LayoutTest : public QObject {
  Q_OBJECT

 private slots:
  void chunksHoldEachTensorOnceWithoutOverlap() {
    for (int seed = 0; seed < 100; ++seed) {
      const Plan plan = random_plan(seed);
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
    for (int seed = 0; seed < 100; ++seed) {
      const Plan plan = random_plan(seed);
      const auto places = places_in(plan);
      for (const BlockTensors& block : plan.model.blocks) {
        for (const TensorGroup& group : block) {
          for (std::size_t i = 1; i < group.size(); ++i) {
            QCOMPARE(places.at(group[i]).first, places.at(group[0]).first);
            QCOMPARE(places.at(group[i]).second.begin, places.at(group[i - 1]).second.end);
          }
        }
      }
      if (plan.model.decoder().tied)
        QCOMPARE(plan.chunks[places.at(std::get<DecoderSpec>(plan.model.net).head).first].contents.size(), 1U);
    }
  }

  void onlyATiedChunkIsOnTwoStages() {
    for (int seed = 0; seed < 100; ++seed) {
      const Plan plan = random_plan(seed);
      for (const ChunkSpec& chunk : plan.chunks) {
        const auto holders = std::ranges::count_if(plan.stages, [&](Stage stage) { return chunk.is_on(stage); });
        const bool is_tied = plan.model.decoder().tied && chunk.contents.front().tensor == 0;
        QCOMPARE(holders, is_tied && plan.stages.size() > 1 ? 2 : 1);
      }
    }
  }

  void theSearchFindsASizeThatChunksFill() {
    const ModelSpec model = testing::llama2_7b();
    const std::vector<Stage> stages = {{0, model.blocks.size()}};
    const auto unused = [&](std::int64_t size) {
      std::int64_t sum = 0;
      for (const ChunkSpec& chunk : lay_out_chunks(model, stages, Precision::kBf16, size, 1)) {
        sum += std::max<std::int64_t>(0, size - chunk.elements);
      }
      return sum;
    };
    const std::int64_t found = search_chunk_size(model, stages);
    for (const std::int64_t mebi : {16, 20, 24, 28, 32}) QVERIFY(unused(found) < unused(mebi << 20));
  }

  void stagesAreOptimallyBalanced() {
    for (int seed = 0; seed < 300; ++seed) {
      std::mt19937 random(seed);
      std::vector<BlockCost> costs(2 + random() % 8);
      for (BlockCost& cost : costs) cost.multiply_adds = 1 + random() % 20;
      const std::size_t count = 1 + random() % costs.size();
      const std::vector<Stage> stages = cut_into_stages(costs, {.pipeline = static_cast<std::int64_t>(count)});
      QCOMPARE(stages.size(), count);
      std::size_t end = 0;
      for (const Stage& stage : stages) QVERIFY(stage.first == std::exchange(end, stage.end) && stage.first < end);
      QCOMPARE(end, costs.size());
      QCOMPARE(slowest(costs, stages), best_slowest(costs, count));
    }
  }

  void stagesSetByHandMustCoverTheModel() {
    const std::vector<BlockCost> costs(5);
    QCOMPARE(cut_into_stages(costs, {.pipeline = 2, .stage_blocks = {1, 4}}), (std::vector<Stage>{{0, 1}, {1, 5}}));
    const auto error_for = [&](const ParallelSettings& parallel) {
      return testing::input_error_of([&] { cut_into_stages(costs, parallel); });
    };
    VERIFY_CONTAINS(error_for({.pipeline = 2, .stage_blocks = {2, 2}}), "5 blocks");
    VERIFY_CONTAINS(error_for({.pipeline = 3, .stage_blocks = {2, 3}}), "Give 3 numbers");
    VERIFY_CONTAINS(error_for({.pipeline = 6}), "[parallel.pipeline]");
  }
};

TRAINYARD_TEST(LayoutTest)
#include "layout_test.moc"
