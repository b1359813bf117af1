#include "plans.h"

#include <random>

#include "model/families/families.h"
#include "model/parts/decoder_spec.h"
#include "recipe/recipe.h"

namespace trainyard::testing {

Plan random_plan(int seed) {
  std::mt19937 random(seed);
  const auto pick = [&](std::int64_t low, std::int64_t high) {
    return std::uniform_int_distribution<std::int64_t>(low, high)(random);
  };
  Json config = preset_config(pick(0, 1) == 0 ? "tiny-llama" : "tiny-gpt2");
  config.update({{"vocab_size", pick(3, 300)}, {"tie_word_embeddings", pick(0, 1) == 1}});
  const std::int64_t layers = pick(1, 6);
  config["num_hidden_layers"] = config["n_layer"] = layers;
  config["intermediate_size"] = config["n_inner"] = pick(1, 100);

  Recipe recipe;
  if (pick(0, 1) == 1) recipe.model.lora = LoraSettings{.rank = pick(1, 5)};
  recipe.train.precision = pick(0, 1) == 0 ? Precision::kFp32 : Precision::kBf16;
  recipe.train.recompute = pick(0, 1) == 1;
  const std::int64_t stages = pick(0, 1) == 0 ? 1 : pick(2, layers + 2);
  recipe.parallel = {.device = DeviceType::kCpu,
                     .ranks = stages * pick(1, 4),
                     .zero = stages > 1 ? pick(0, 1) : std::min<std::int64_t>(3, pick(0, 5)),
                     .placement = static_cast<Placement>(pick(0, 3)),
                     .chunk_size = pick(1, 60'000),
                     .pipeline = stages};
  recipe.train.recompute_layers = pick(0, 3);
  recipe.parallel.reduce_dtype = pick(0, 3) == 0 ? ReduceType::kBf16 : ReduceType::kFp32;
  const Backend backend = pick(0, 1) == 0 ? Backend::cpu() : Backend::cuda(89);
  const ModelSpec model = make_model_spec(read_decoder(ModelConfig("config.json", config)), recipe.model.lora);
  return make_plan(recipe, model, small_workload(), {backend, kGigabyte});
}

OffloadPlan random_offload_plan(const Plan& plan, std::size_t stage, int seed) {
  const std::int64_t spare = std::int64_t{1} << std::mt19937(seed)() % 24;
  return make_offload_plan(plan, stage, min_budget(plan, stage) + spare);
}

ModelSpec llama2_7b() {
  return make_model_spec(read_decoder(ModelConfig("config.json", {{"model_type", "llama"}})), {});
}

Workload small_workload() {
  const Load sample{512, 256};
  return {.steps = 1, .first_steps = {std::vector(8, sample)}, .longest = sample};
}

Gpu gpu_of(std::int64_t gigabytes, int capability) {
  return {
      .bytes = gigabytes * kGigabyte, .capability = capability, .name = "Test", .speeds = {150e12, 50e12, 900e9, 22e9}};
}

Hardware machine_of(int gpus, std::int64_t gpu_gigabytes, std::int64_t host_gigabytes) {
  return {host_gigabytes * kGigabyte, false, std::vector(gpus, gpu_of(gpu_gigabytes)), "No driver."};
}

Plan llama2_7b_plan(const ParallelSettings& parallel) {
  Recipe recipe{.train = {.precision = Precision::kBf16}, .parallel = parallel};
  recipe.parallel.device = DeviceType::kCuda;
  recipe.train.recompute = false;
  return make_plan(recipe, llama2_7b(), small_workload(), {Backend::cuda(89), 80 * kGigabyte});
}

std::map<TensorId, std::pair<std::size_t, Range>> places_in(const Plan& plan) {
  std::map<TensorId, std::pair<std::size_t, Range>> places;
  for (std::size_t chunk = 0; chunk < plan.chunks.size(); ++chunk) {
    for (const ChunkSlot& slot : plan.chunks[chunk].contents) places[slot.tensor] = {chunk, slot.range};
  }
  return places;
}

}  // namespace trainyard::testing
