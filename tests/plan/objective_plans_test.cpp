#include <QTest>

#include "job/model_hardware.h"
#include "model/families/families.h"
#include "model/parts/decoder_spec.h"
#include "plan/actions.h"
#include "plan/device_choice.h"
#include "plan/evaluation_plan.h"
#include "plan/fit.h"
#include "plan/layout_search.h"
#include "plan/teacher_plan.h"
#include "plans.h"
#include "recipe/recipe.h"
#include "support/registry.h"
#include "support/scratch.h"

using namespace trainyard;
using testing::machine_of;

namespace {

ModelSpec spec_of(const char* preset, const std::optional<LoraSettings>& lora = {}) {
  return make_model_spec(read_decoder(ModelConfig("config.json", preset_config(preset))), lora);
}

Recipe recipe_of(Task task, const ParallelSettings& parallel = {}) {
  Recipe recipe{.task = task, .parallel = parallel};
  recipe.model.lora = LoraSettings();
  recipe.train.batch_size = 16;
  recipe.objective.beta = task == Task::kGrpo ? 0 : 0.1;
  return recipe;
}

/// Every sequence, or in GRPO every prompt, has 512 tokens.
Plan plan_of(Recipe recipe, const char* preset, const Hardware& hardware, const char* teacher = nullptr) {
  resolve_for_hardware(recipe, hardware);
  Workload workload = Workload::assumed(recipe, 512);
  if (teacher != nullptr) workload.teacher = std::make_shared<const ModelSpec>(spec_of(teacher));
  return make_plan(recipe, spec_of(preset, recipe.model.lora), workload, rank_device_for(recipe, hardware));
}

Plan distill_plan(const Hardware& hardware, const ParallelSettings& parallel = {}) {
  return plan_of(recipe_of(Task::kDistill, parallel), "qwen2.5-0.5b", hardware, "qwen2.5-7b");
}

bool is_near(std::int64_t bytes, std::int64_t expected) { return std::abs(bytes - expected) < expected / 100; }

std::int64_t gathers_per_token(const Plan& plan) {
  const OffloadPlan offload_plan = make_offload_plan(plan, 0, plan.memory[0].budget);
  return std::ranges::count(decoding_actions(plan, offload_plan, plan.memory[0].working_bytes).pass,
                            ActionKind::kStartGather, &Action::kind);
}

// Qwen2.5-7B in bf16, from its model card and config.
constexpr std::int64_t kTeacherBytes = 2 * 7'615'616'512;
constexpr std::int64_t kTeacherHeadBytes = std::int64_t{2} * 152'064 * 3584;
// A token of Llama 2 7B: keys and values of 4,096 in each of 32 layers, in bf16.
constexpr std::int64_t kLlamaTokenBytes = std::int64_t{2} * 4096 * 32 * 2;

}  // namespace

class ObjectivePlansTest : public QObject {
  Q_OBJECT

 private slots:
  void aTeacherIsReplicatedThenShardedThenOffloaded() {
    const ParallelSettings zero2{.zero = 2};
    const Plan ample = distill_plan(machine_of(2, 80), zero2);
    QCOMPARE(layout_of(*ample.teacher), TeacherLayout::kReplicated);
    QVERIFY(is_near(ample.peak().teacher, kTeacherBytes));

    const Plan tight = distill_plan(machine_of(2, 18), zero2);
    QCOMPARE(layout_of(*tight.teacher), TeacherLayout::kSharded);
    QVERIFY(is_near(tight.peak().teacher, kTeacherBytes / 2 + kTeacherHeadBytes));

    const Plan small = distill_plan(machine_of(1, 12), zero2);
    QCOMPARE(layout_of(*small.teacher), TeacherLayout::kOffloaded);
    QCOMPARE(small.peak().teacher, kTeacherHeadBytes);
    QVERIFY(is_near(small.host_bytes(), kTeacherBytes));
    for (const Plan* plan : {&ample, &tight, &small}) QVERIFY(plan->peak().total() <= plan->device.bytes);
  }

  void aTeacherFollowsItsStudent() {
    QCOMPARE(layout_of(*distill_plan(machine_of(2, 80), {.zero = 3}).teacher), TeacherLayout::kSharded);
    QCOMPARE(layout_of(*distill_plan(machine_of(2, 80), {.zero = 3, .placement = Placement::kCpu}).teacher),
             TeacherLayout::kOffloaded);
    const Plan plan = distill_plan(machine_of(2, 80), {.pipeline = 2, .stage_blocks = {20, 6}});
    QCOMPARE(plan.teacher->stages.size(), 2);
    QVERIFY(is_near(plan.memory[0].peak.teacher + plan.memory[1].peak.teacher, kTeacherBytes));
    QCOMPARE(teacher_hidden_bytes(plan, 0, plan.step_share), 0);
    QCOMPARE(teacher_hidden_bytes(plan, 1, plan.step_share), std::int64_t{16} * 512 * 3584 * 2);
  }

  void anOffloadBudgetLeavesRoomForTheTeacher() {
    Recipe recipe = recipe_of(Task::kDistill, {.zero = 2, .placement = Placement::kConst});
    recipe.model.lora.reset();
    const Plan plan = plan_of(recipe, "qwen2.5-1.5b", machine_of(1, 48), "qwen2.5-7b");
    QVERIFY(plan.host_bytes() > 0);
    QVERIFY(plan.peak().total() <= plan.device.target_bytes());
  }

  void aShallowTeacherLimitsThePipeline() {
    const Hardware hardware = machine_of(6, 80);
    const auto plan_with = [&](const ParallelSettings& parallel) {
      Recipe recipe = recipe_of(Task::kDistill, parallel);
      resolve_for_hardware(recipe, hardware);
      Workload workload = Workload::assumed(recipe, 64);
      workload.teacher = std::make_shared<const ModelSpec>(spec_of("tiny-llama"));
      return make_fastest_plan(recipe, spec_of("small-llama"), workload, hardware);
    };
    VERIFY_CONTAINS(testing::input_error_of([&] { plan_with({.pipeline = 6}); }), "[objective.teacher] Each pipeline");
    QVERIFY(plan_with({}).stages.size() <= 4);
  }

  void anEvaluationCountsTheTeacher() {
    const ModelSpec teacher = spec_of("qwen2.5-7b");
    const auto layout_on = [&](const Hardware& hardware) {
      Recipe recipe = recipe_of(Task::kDistill, {.zero = 0});
      resolve_for_hardware(recipe, hardware);
      return layout_of(
          *make_evaluation_plan(recipe, spec_of("qwen2.5-0.5b"), {}, rank_device_for(recipe, hardware), &teacher)
               .teacher);
    };
    QCOMPARE(layout_on(machine_of(2, 40)), TeacherLayout::kReplicated);
    QCOMPARE(layout_on(machine_of(2, 16)), TeacherLayout::kSharded);
    QCOMPARE(layout_on(machine_of(1, 12)), TeacherLayout::kOffloaded);
  }

  void aTeacherThatOverflowsFp16MakesThePrecisionFp32() {
    Hardware hardware = machine_of(1, 16);
    hardware.gpus[0].capability = 75;
    for (const auto& [preset, precision] :
         {std::pair("tiny-qwen2", Precision::kFp16), std::pair("tiny-gemma3", Precision::kFp32)}) {
      Recipe recipe = recipe_of(Task::kDistill);
      const ModelSpec teacher = spec_of(preset);
      resolve_for_model(recipe, spec_of("tiny-llama"), hardware, &teacher);
      QCOMPARE(recipe.train.precision, precision);
    }
  }

  /// With LoRA, a training pass costs about two forward passes.
  void theStepTimeCountsEveryPass() {
    const Hardware hardware = machine_of(1, 80);
    const auto seconds = [&](Task task, const char* teacher = nullptr) {
      return plan_of(recipe_of(task), "qwen2.5-7b", hardware, teacher).step.seconds;
    };
    const auto is_about = [&](double found, double steps) {
      return std::abs(found / seconds(Task::kSft) / steps - 1) < 0.1;
    };
    QVERIFY(is_about(seconds(Task::kSimpo), 2));
    QVERIFY(is_about(seconds(Task::kDpo), 2 * 1.5));
    QVERIFY(is_about(seconds(Task::kKto), 1 + 3 * 0.5));
    QVERIFY(seconds(Task::kDistill, "qwen2.5-14b") > 1.9 * seconds(Task::kSft));
    // Each of 512 tokens reads all weights, at 900 GB/s.
    QVERIFY(seconds(Task::kGrpo) > 512 * 14e9 / 900e9 + 8 * 2 * 0.8 * seconds(Task::kSft));
  }

  void grpoFillsTheMemoryWithCompletions() {
    QCOMPARE(plan_of(recipe_of(Task::kGrpo), "qwen2.5-0.5b", machine_of(1, 24)).generation.sequences, 16 * 8);
    QCOMPARE(plan_of(recipe_of(Task::kGrpo), "qwen2.5-0.5b", machine_of(3, 24)).generation.sequences, 6 * 8);

    Recipe recipe = recipe_of(Task::kGrpo);
    recipe.train.micro_batch_size = 1;
    const Plan plan = plan_of(recipe, "llama2-7b", machine_of(1, 48));
    const std::int64_t sequence_bytes = (512 + 512) * kLlamaTokenBytes;
    QVERIFY(plan.generation.sequences * sequence_bytes > 3 * plan.memory[0].working_bytes);
    QVERIFY(plan.peak().total() <= plan.device.target_bytes());
    QVERIFY(plan.peak().total() + 2 * sequence_bytes > plan.device.target_bytes());
  }

  void grpoKeepsShardedWeightsGatheredIfTheyFit() {
    for (const Placement placement : {Placement::kDevice, Placement::kCpu, Placement::kAuto, Placement::kConst}) {
      Recipe recipe = recipe_of(Task::kGrpo, {.zero = 3, .placement = placement});
      recipe.train.micro_batch_size = 1;
      const Plan ample = plan_of(recipe, "llama2-7b", machine_of(4, 32));
      QCOMPARE(gathers_per_token(ample), 0);
      const Plan tight = plan_of(recipe, "llama2-7b", machine_of(4, 16));
      QVERIFY(gathers_per_token(tight) > 0);
      for (const Plan* plan : {&ample, &tight}) {
        QVERIFY(plan->generation.sequences > 8);
        QVERIFY(plan->peak().total() <= plan->device.target_bytes());
      }
    }
  }

  void aGivenDecodeBatchDoesNotDependOnFreeMemory() {
    Recipe recipe = recipe_of(Task::kGrpo);
    recipe.objective.decode_batch_size = 50;
    const GenerationLimits ample = plan_of(recipe, "llama2-7b", machine_of(1, 80)).generation;
    const Hardware small = machine_of(1, 32);
    const Plan tight = plan_of(recipe, "llama2-7b", small);
    QCOMPARE(ample.sequences, 50);
    QCOMPARE(tight.generation.sequences, 50);
    QCOMPARE(tight.generation.cache_tokens, ample.cache_tokens);
    QCOMPARE(tight.generation.pass_tokens, ample.pass_tokens);

    resolve_for_hardware(recipe, small);
    const Planner planner = [&](const Recipe& changed) { return plan_of(changed, "llama2-7b", small); };
    VERIFY_CONTAINS(explain_memory_shortage(recipe, tight, small, planner).value_or("").c_str(),
                    "would fit with objective.decode_batch_size=auto.");
  }

  void shortCompletionsMayFillAMicroBatch() {
    Recipe recipe = recipe_of(Task::kGrpo);
    recipe.train.micro_batch_tokens = 2000;
    QCOMPARE(plan_of(recipe, "qwen2.5-0.5b", machine_of(1, 24)).heaviest_micro_batch, 2000);
    recipe.train.micro_batch_tokens.reset();
    recipe.train.micro_batch_size = 3;
    QCOMPARE(plan_of(recipe, "qwen2.5-0.5b", machine_of(1, 24)).heaviest_micro_batch, 3 * (512 + 512));
  }
};

TRAINYARD_TEST(ObjectivePlansTest)
#include "objective_plans_test.moc"
