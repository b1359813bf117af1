#pragma once

#include <cstdint>
#include <list>
#include <span>
#include <vector>

#include "kernels/kv_cache.h"
#include "parallel/executor.h"
#include "text/token.h"

namespace trainyard {

/// The rows of the KV cache that one sequence uses. A free slot keeps its contents for a later prompt.
struct Slot {
  std::int64_t index = 0;  ///< The row of its recurrent states.
  std::int64_t first_row = 0;
  std::vector<Token> tokens;  ///< Those whose keys, values and states it holds.
  bool is_busy = false;
  bool has_audio = false;    ///< The tokens are then placeholders, which do not identify the contents.
  bool awaits_copy = false;  ///< Until CacheSlots::flush().
};

/// Returns the length of the common prefix.
std::int64_t shared_length(std::span<const Token> a, std::span<const Token> b);

/// Divides a stage's KV cache into slots of equal length, and reuses the prefixes that they hold.
class CacheSlots {
 public:
  explicit CacheSlots(const Executor& executor);

  [[nodiscard]] KvCache& cache() { return cache_; }
  /// Whether any layer of the model, on any stage, has a recurrent state. Such a state cannot be rewound, so only all
  /// of a slot's tokens can be reused.
  [[nodiscard]] bool is_recurrent() const { return is_recurrent_; }

  /// Makes room for `count` sequences of `length` tokens, including the busy ones. Their product must be within the
  /// plan's limit. The cache grows by doubling where the limit allows, and keeps its contents.
  void reserve(std::int64_t count, std::int64_t length);

  /// Returns how many of the first `tokens` are in the cache.
  [[nodiscard]] std::int64_t cached_length(std::span<const Token> tokens) const;
  /// Takes a free slot, which must exist, and gives it the cached part of `tokens`.
  Slot* acquire(std::span<const Token> tokens);
  /// Gives `to` the first `length` tokens of `from`. Only the rows that differ are copied. If the model is
  /// recurrent, `length` must be none or all of them.
  void assign(Slot& to, const Slot& from, std::int64_t length);
  /// Runs the copies that acquire() and assign() have queued, all at once.
  void flush();

 private:
  [[nodiscard]] std::int64_t reusable_length(const Slot& slot, std::span<const Token> tokens) const;
  [[nodiscard]] const Slot& best_source(std::span<const Token> tokens) const;

  GenerationLimits limits_;
  std::int64_t max_positions_;
  bool is_recurrent_;
  KvCache cache_;
  std::list<Slot> slots_;
  std::int64_t slot_length_ = 0;
  CacheCopies copies_;
};

}  // namespace trainyard
