#include "plan/generation.h"

#include <algorithm>

#include "plan/memory.h"
#include "plan/offload.h"

namespace trainyard {
namespace {

/// Beyond these, a pass gets no faster per token.
std::int64_t max_sequences(const Plan& plan) { return plan.device.backend.is_gpu ? 256 : 64; }
std::int64_t max_pass_tokens(const Plan& plan) { return plan.device.backend.is_gpu ? 2048 : 512; }

/// What some layers' caches take, and the most that one of them takes.
struct CacheBytes {
  std::int64_t total = 0;
  std::int64_t largest = 0;
};

CacheBytes cache_bytes(const Plan& plan, Range layers, std::int64_t tokens, std::int64_t sequences) {
  CacheBytes bytes;
  for (const CacheSpec& cache : caches_of(plan, layers)) {
    const std::int64_t own = tokens * 2 * cache.num_kv_heads * cache.head_dim * element_bytes(plan.precision) +
                             sequences * cache.state_elements * element_bytes(Precision::kFp32);
    bytes.total += own;
    bytes.largest = std::max(bytes.largest, own);
  }
  return bytes;
}

/// Only the head follows the layers.
std::int64_t first_layer_block(const Plan& plan) {
  return std::ssize(plan.model.blocks) - 1 - std::ssize(plan.model.decoder().layers);
}

/// The temporaries that each sequence of a pass adds to a recurrent layer. Training's figure is for three quarters of a
/// chunk of padding, and a short prompt has a whole chunk.
std::int64_t recurrent_scratch(const Plan& plan, Range layers) {
  std::int64_t bytes = 0;
  for (std::int64_t layer = layers.begin; layer < layers.end; ++layer) {
    if (std::get<DecoderSpec>(plan.model.net).layers[layer].cache.state_elements == 0) continue;
    bytes = std::max(bytes, plan.costs[first_layer_block(plan) + layer].attention_sample_bytes * 4 / 3);
  }
  return bytes;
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
  const auto layer_at = [&](std::size_t block) {
    return std::clamp<std::int64_t>(static_cast<std::int64_t>(block) - first_layer_block(plan), 0, layers);
  };
  return {layer_at(plan.stages[stage].first), layer_at(plan.stages[stage].end)};
}

std::vector<CacheSpec> caches_of(const Plan& plan, Range layers) {
  std::vector<CacheSpec> caches;
  for (std::int64_t layer = layers.begin; layer < layers.end; ++layer) {
    const CacheSpec& cache = std::get<DecoderSpec>(plan.model.net).layers[layer].cache;
    if (std::ranges::count(caches, cache.id, &CacheSpec::id) == 0) caches.push_back(cache);
  }
  return caches;
}

GenerationMemory generation_memory(const Plan& plan, std::size_t stage) {
  const GenerationLimits& limits = plan.generation;
  if (limits.sequences == 0) return {};
  const Range layers = decoder_layers(plan, stage);
  const CacheBytes cache = cache_bytes(plan, layers, limits.cache_tokens, limits.sequences);
  // Resizing the cache or copying within it takes up to one more layer, between passes.
  GenerationMemory memory{.kv_cache = cache.total, .buffers = cache.largest};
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
  memory.activations += limits.sequences * recurrent_scratch(plan, layers);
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
  const Range layers{0, std::ssize(plan.model.decoder().layers)};
  const std::int64_t free = plan.device.target_bytes() - resident_bytes(plan, make_offload_plan(plan, 0, 0)).states() -
                            (plan.device.backend.is_gpu ? 0 : runtime_bytes(plan));
  std::int64_t count = std::min(sequences.value_or(max_sequences(plan)), max_sequences(plan));
  if (const CacheBytes state = cache_bytes(plan, layers, 0, 1); state.total > 0) {
    const std::int64_t sequence_bytes = state.total + state.largest + recurrent_scratch(plan, layers);
    count = std::min(count, std::max<std::int64_t>(1, free / 2 / sequence_bytes));
  }
  plan.generation = {.sequences = count, .pass_tokens = max_pass_tokens(plan)};
  const CacheBytes token = cache_bytes(plan, layers, 1, 0);
  // If every layer is recurrent, tokens take no memory.
  const std::int64_t token_bytes = std::max<std::int64_t>(1, token.total + token.largest);
  plan.generation.cache_tokens = std::max(kMinCacheTokens, (free - generation_memory(plan, 0).total()) / token_bytes);
}

}  // namespace trainyard
