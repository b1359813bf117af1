#include "infer/cache_slots.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "plan/generation.h"

namespace trainyard {
namespace {

KvCache empty_cache(const Executor& executor) {
  const Plan& plan = executor.plan();
  KvCache cache(at::TensorOptions(executor.mesh().device).dtype(scalar_type(plan.precision)));
  for (const CacheSpec& spec : caches_of(plan, decoder_layers(plan, executor.mesh().stage()))) {
    if (spec.num_kv_heads > 0) cache.add_layer(spec.id, spec.num_kv_heads, spec.head_dim);
    if (spec.state_elements > 0) cache.add_states(spec.id, spec.state_elements);
  }
  return cache;
}

bool has_recurrent_state(const ModelSpec& model) {
  return std::ranges::any_of(std::get<DecoderSpec>(model.net).layers,
                             [](const LayerSpec& layer) { return layer.cache.state_elements > 0; });
}

}  // namespace

std::int64_t shared_length(std::span<const Token> a, std::span<const Token> b) {
  return std::ranges::mismatch(a, b).in1 - a.begin();
}

CacheSlots::CacheSlots(const Executor& executor)
    : limits_(executor.plan().generation),
      max_positions_(executor.plan().model.decoder().max_positions),
      is_recurrent_(has_recurrent_state(executor.plan().model)),
      cache_(empty_cache(executor)) {}

std::int64_t CacheSlots::reusable_length(const Slot& slot, std::span<const Token> tokens) const {
  if (slot.has_audio || slot.awaits_copy) return 0;
  const std::int64_t shared = shared_length(slot.tokens, tokens);
  return is_recurrent_ && shared < std::ssize(slot.tokens) ? 0 : shared;
}

void CacheSlots::reserve(std::int64_t count, std::int64_t length) {
  const std::int64_t old_count = std::ssize(slots_);
  if (count <= old_count && length <= slot_length_) return;
  const std::int64_t ample_length = length > slot_length_ ? 2 * slot_length_ : slot_length_;
  slot_length_ = std::max(length, std::min({ample_length, max_positions_, limits_.cache_tokens / count}));
  const std::int64_t ample_count = count > old_count ? 2 * old_count : old_count;
  count = std::max(count, std::min({ample_count, limits_.sequences, limits_.cache_tokens / slot_length_}));

  slots_.sort([](const Slot& a, const Slot& b) { return a.is_busy && !b.is_busy; });
  slots_.resize(count);
  CacheCopies kept;
  for (std::int64_t index = 0; Slot& slot : slots_) {
    if (std::ssize(slot.tokens) > slot_length_) slot.tokens.resize(is_recurrent_ ? 0 : slot_length_);
    if (!slot.tokens.empty()) {
      kept.tokens.push_back({slot.first_row, index * slot_length_, std::ssize(slot.tokens)});
      kept.states.push_back({slot.index, index, 1});
    }
    slot.first_row = index * slot_length_;
    slot.index = index++;
  }
  cache_.resize(count * slot_length_, count, kept);
}

const Slot& CacheSlots::best_source(std::span<const Token> tokens) const {
  return *std::ranges::max_element(slots_, {}, [&](const Slot& slot) { return reusable_length(slot, tokens); });
}

std::int64_t CacheSlots::cached_length(std::span<const Token> tokens) const {
  return reusable_length(best_source(tokens), tokens);
}

Slot* CacheSlots::acquire(std::span<const Token> tokens) {
  // Prefers the slot that needs the shortest copy, and then the one that loses the least.
  Slot& slot = *std::ranges::max_element(slots_, {}, [&](const Slot& each) {
    return std::tuple(!each.is_busy, reusable_length(each, tokens), -std::ssize(each.tokens));
  });
  slot.tokens.resize(reusable_length(slot, tokens));
  slot.is_busy = true;
  slot.has_audio = false;
  const Slot& source = best_source(tokens);
  assign(slot, source, reusable_length(source, tokens));
  return &slot;
}

void CacheSlots::assign(Slot& to, const Slot& from, std::int64_t length) {
  const std::span<const Token> wanted = std::span(from.tokens).first(length);
  const std::int64_t same = shared_length(to.tokens, wanted);
  const bool needs_state = is_recurrent_ && length > 0 && to.tokens != from.tokens;
  if (same == length && !needs_state) {
    to.tokens.resize(length);
    return;
  }
  copies_.tokens.push_back({from.first_row + same, to.first_row + same, length - same});
  if (needs_state) copies_.states.push_back({from.index, to.index, 1});
  to.tokens.assign(wanted.begin(), wanted.end());
  to.awaits_copy = true;
}

void CacheSlots::flush() {
  cache_.copy(std::exchange(copies_, {}));
  for (Slot& slot : slots_) slot.awaits_copy = false;
}

}  // namespace trainyard
