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
  std::int64_t first_row = 0;
  std::vector<Token> tokens;  ///< Those whose keys and values it holds.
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

  [[nodiscard]] const KvCache& cache() const { return cache_; }

  /// Makes room for `count` sequences of `length` tokens, including the busy ones. Their product must be within the
  /// plan's limit. The cache grows by doubling where the limit allows, and keeps its contents.
  void reserve(std::int64_t count, std::int64_t length);

  /// Returns how many of the first `tokens` are in the cache.
  [[nodiscard]] std::int64_t cached_length(std::span<const Token> tokens) const;
  /// Takes a free slot, which must exist, and gives it the cached part of `tokens`.
  Slot* acquire(std::span<const Token> tokens);
  /// Gives `to` the first `length` tokens of `from`. Only the rows that differ are copied.
  void assign(Slot& to, const Slot& from, std::int64_t length);
  /// Runs the copies that acquire() and assign() have queued, all at once.
  void flush();

 private:
  [[nodiscard]] const Slot& best_source(std::span<const Token> tokens) const;

  GenerationLimits limits_;
  std::int64_t max_positions_;
  KvCache cache_;
  std::list<Slot> slots_;
  std::int64_t slot_length_ = 0;
  std::vector<RowCopy> copies_;
};

}  // namespace trainyard
