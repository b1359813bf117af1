#include "plan/generation.h"

#include <algorithm>

#include "plan/memory.h"
#include "plan/offload.h"

namespace trainyard {
namespace {

/// Beyond these, a pass gets no faster per token.
std::int64_t max_sequences(const Plan& plan) { return plan.device.backend.is_gpu ? 256 : 64; }
std::int64_t max_pass_tokens(const Plan& plan) { return plan.device.backend.is_gpu ? 2048 : 512; }

std::int64_t layer_bytes_per_token(const Plan& plan) {
  const CacheSpec& cache = std::get<DecoderSpec>(plan.model.net).layers.back().cache;
  return 2 * cache.num_kv_heads * cache.head_dim * element_bytes(plan.precision);
}

bool fits_beside_training(const Plan& plan) {
  for (std::size_t stage = 0; stage < plan.stages.size(); ++stage) {
    const StageMemory& memory = plan.memory[stage];
    // A budget gives chunks whatever a lighter stage leaves free.
    const std::int64_t lighter_by = has_budget(plan.placement) ? 0 : plan.peak().tensors() - memory.peak.tensors();
    if (generation_memory(plan, stage).total() > memory.working_bytes + lighter_by) return false;
  }
  return true;
}

}  // namespace

Range decoder_layers(const Plan& plan, std::size_t stage) {
  const std::int64_t layers = std::ssize(plan.model.decoder().layers);
  // Only the head follows the layers.
  const std::int64_t first_block = std::ssize(plan.model.blocks) - 1 - layers;
  const auto layer_at = [&](std::size_t block) {
    return std::clamp<std::int64_t>(static_cast<std::int64_t>(block) - first_block, 0, layers);
  };
  return {layer_at(plan.stages[stage].first), layer_at(plan.stages[stage].end)};
}

GenerationMemory generation_memory(const Plan& plan, std::size_t stage) {
  const GenerationLimits& limits = plan.generation;
  if (limits.sequences == 0) return {};
  const std::int64_t layer_bytes = limits.cache_tokens * layer_bytes_per_token(plan);
  GenerationMemory memory{.kv_cache = decoder_layers(plan, stage).size() * layer_bytes};
  // Resizing the cache or copying within it takes up to one more layer, between passes.
  memory.buffers = std::min(memory.kv_cache, layer_bytes);
  for (std::size_t block = plan.stages[stage].first; block < plan.stages[stage].end; ++block) {
    const BlockCost& cost = plan.costs[block];
    const bool is_head = block + 1 == plan.costs.size();
    const std::int64_t tokens = is_head ? limits.sequences : limits.pass_tokens;
    const std::int64_t rows = cost.rows_are_frames ? (tokens + limits.sequences) * plan.model.audio()->stack : tokens;
    // A block's input and output, or the logits and the copies that choosing tokens makes.
    const std::int64_t element = is_head ? 3 * element_bytes(Precision::kFp32) : 2 * element_bytes(plan.precision);
    const std::int64_t row_bytes = cost.saved_bytes + cost.scratch_bytes + cost.output_elements() * element;
    memory.activations = std::max(memory.activations, rows * row_bytes);
    memory.buffers = std::max(memory.buffers, cost.weight_copy_bytes);
  }
  return memory;
}

std::int64_t kv_cache_bytes(const Plan& plan) {
  std::int64_t bytes = 0;
  for (std::size_t stage = 0; stage < plan.stages.size(); ++stage) {
    bytes = std::max(bytes, generation_memory(plan, stage).kv_cache);
  }
  return bytes;
}

GenerationLimits generation_limits(const Plan& plan, const GenerationLoad& load, std::int64_t sequences) {
  if (load.prompts == 0) return {};
  const std::int64_t length = std::min(load.longest_prompt + load.max_new_tokens, plan.model.decoder().max_positions);
  std::int64_t pass_tokens = std::min(sequences * load.longest_prompt, max_pass_tokens(plan));
  // A clip's prompt is never split.
  if (plan.model.audio() != nullptr) pass_tokens = std::max(pass_tokens, load.longest_prompt + sequences - 1);
  return {sequences, sequences * length, pass_tokens};
}

void widen_generation(Plan& plan, const GenerationLoad& load) {
  const std::int64_t prompts_per_rank = (load.prompts + plan.sharding.ranks - 1) / plan.sharding.ranks;
  for (std::int64_t sequences = std::min(prompts_per_rank, max_sequences(plan)); sequences > 0; --sequences) {
    plan.generation = generation_limits(plan, load, sequences);
    if (fits_beside_training(plan)) return;
  }
}

void fill_memory_with_generation(Plan& plan, std::optional<std::int64_t> sequences) {
  // The estimate of free memory is cautious, so it never refuses a short request.
  constexpr std::int64_t kMinCacheTokens = 4096;
  const std::int64_t count = std::min(sequences.value_or(max_sequences(plan)), max_sequences(plan));
  plan.generation = {.sequences = count, .pass_tokens = max_pass_tokens(plan)};
  const std::int64_t taken = resident_bytes(plan, make_offload_plan(plan, 0, 0)).states() +
                             generation_memory(plan, 0).total() +
                             (plan.device.backend.is_gpu ? 0 : runtime_bytes(plan));
  const std::int64_t token_bytes = (std::ssize(plan.model.decoder().layers) + 1) * layer_bytes_per_token(plan);
  plan.generation.cache_tokens = std::max(kMinCacheTokens, (plan.device.target_bytes() - taken) / token_bytes);
}

}  // namespace trainyard
