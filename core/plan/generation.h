#pragma once

#include <cstdint>
#include <optional>

#include <vector>
#include "plan/plan.h"

// The memory that generation takes, and the limits that keep it within a plan.

namespace trainyard {

/// Returns the indices of the decoder layers that a stage holds.
Range decoder_layers(const Plan& plan, std::size_t stage);

/// Returns one cache for each distinct id among these layers.
std::vector<CacheSpec> caches_of(const Plan& plan, Range layers);

/// The peak bytes of a rank's tensors other than chunks, at the plan's generation limits.
struct GenerationMemory {
  std::int64_t kv_cache = 0;  ///< With the recurrent states.
  std::int64_t activations = 0;
  std::int64_t buffers = 0;

  [[nodiscard]] std::int64_t total() const { return kv_cache + activations + buffers; }
};

GenerationMemory generation_memory(const Plan& plan, std::size_t stage);

/// Returns the max over the stages.
std::int64_t kv_cache_bytes(const Plan& plan);

/// Returns the limits under which a run decodes up to `sequences` of its prompts at once.
GenerationLimits generation_limits(const Plan& plan, const GenerationLoad& load, std::int64_t sequences);

/// Raises a run's limits for as long as generation fits in the memory that a training step leaves behind.
void widen_generation(Plan& plan, const GenerationLoad& load);

/// Sets the limits of a plan that does not train, from the memory that its weights leave free. It decodes as many
/// sequences as speed up a pass, or `sequences` if that is fewer. Recurrent states get at most half of that memory.
void fill_memory_with_generation(Plan& plan, std::optional<std::int64_t> sequences = {});

}  // namespace trainyard
