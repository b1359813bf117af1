#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <span>
#include <vector>

#include "infer/cache_slots.h"
#include "infer/search.h"

namespace trainyard {

/// The work of one forward pass.
struct DecodingPass {
  MicroBatch tokens;
  std::vector<CachedSequence> sequences;  ///< One per sample of `tokens`.
  std::vector<TokenQuery> queries;        ///< One per loss row of `tokens`.
};

/// Continuous batching: decides which tokens of which requests each pass computes. Requests start in order, as slots
/// become free. The decisions depend only on the requests and their tokens, so the stages of a pipeline agree.
class Scheduler {
 public:
  /// `format` must outlive the scheduler.
  Scheduler(const Executor& executor, const TextFormat& format)
      : format_(format), limits_(executor.plan().generation), slots_(executor) {}

  [[nodiscard]] KvCache& cache() { return slots_.cache(); }
  /// Whether one more request could be part of the batch.
  [[nodiscard]] bool has_room() const { return std::ssize(running_) + std::ssize(waiting_) < limits_.sequences; }

  void submit(GenerateRequest request);
  /// Returns an empty pass if no request is left.
  DecodingPass next_pass();
  /// Takes the answers to that pass's queries.
  void advance(std::span<const Choices> choices);

 private:
  struct Task {
    GenerateRequest request;
    std::unique_ptr<Search> search;
    std::vector<Slot*> slots;        ///< One per beam. The live hypotheses have the first ones, in order.
    std::int64_t cached_tokens = 0;  ///< Of the prompt, when it started.
    std::int64_t scheduled = 0;      ///< Each hypothesis's tokens in the current pass.

    [[nodiscard]] std::int64_t max_length() const;
    [[nodiscard]] bool has_audio() const { return request.feature_rows > 0; }
    /// The part of the prompt that may come from the cache.
    [[nodiscard]] std::span<const Token> reusable_prompt() const;
    [[nodiscard]] std::int64_t uncached() const;
    [[nodiscard]] bool is_in_prefill() const { return slots.front()->tokens.size() < request.prompt.size(); }
  };

  /// Reports and removes the requests that are complete or interrupted.
  static void retire(std::list<Task>& tasks);
  /// Sizes the cache, and returns how many waiting requests it then has slots for.
  std::int64_t reserve_slots();
  /// Starts waiting requests until their prompts fill `room` tokens.
  void admit(std::int64_t room, bool has_prefill);
  [[nodiscard]] bool should_wait_for_prefix(const Task& task) const;
  static void add_to_pass(Task& task, DecodingPass& pass);
  /// Gives each hypothesis a slot with its parent's contents.
  void follow_parents(Task& task);

  const TextFormat& format_;
  GenerationLimits limits_;
  CacheSlots slots_;
  std::list<Task> waiting_;
  std::list<Task> running_;  ///< In the order of the pass.
};

}  // namespace trainyard
