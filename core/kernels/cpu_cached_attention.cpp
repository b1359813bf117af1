#include "kernels/cpu_cached_attention.h"

#include <ATen/ops/empty.h>

#include "kernels/cpu_attention_head.h"
#include "kernels/cpu_dot.h"

namespace trainyard::cpu {
namespace {

/// Overwrites `count` scores with exp(scale·(score - max)), and returns their sum with that of the sink, if any.
float exponentiate(float* scores, Index count, float scale, const float* sink) {
  float max_score = std::numeric_limits<float>::lowest();
#pragma omp simd reduction(max : max_score)
  for (Index i = 0; i < count; ++i) max_score = scores[i] > max_score ? scores[i] : max_score;
  float total = 0;
#pragma omp simd reduction(+ : total)
  for (Index i = 0; i < count; ++i) {
    scores[i] = element::exponential(scale * (scores[i] - max_score));
    total += scores[i];
  }
  return sink == nullptr ? total : total + std::exp(*sink - scale * max_score);
}

/// Attention for one token, in `Heads` adjacent query heads that share the keys and values, which are so read once.
template <int Lanes, int Heads, typename Type>
void decode(const Head<Type>& head) {
  const Index dim = head.head_dim;
  const Scoring& scoring = head.scoring;
  const Index first = scoring.window > 0 ? std::max<Index>(0, head.num_keys - scoring.window) : 0;
  const Index count = head.num_keys - first;
  prefetch_start(head.keys[first]);
  SmallRows storage(Heads, 2 * padded(dim) + count);
  const View<Fp32> queries = storage.view();
  const View<Fp32> sums = queries.from(0, padded(dim));
  const View<Fp32> scores = sums.from(0, padded(dim));
  widen_rows(View<Type>{head.queries.first, dim}, queries, Heads, dim);
  add_dot_products<Lanes, Heads>(queries, head.keys.from(first), count, dim, scores);
  prefetch_start(head.values[first]);
  std::array<float, Heads> totals;
  for (int i = 0; i < Heads; ++i) {
    if (scoring.cap > 0) scoring.apply_cap(scores[i], count);
    // Whole vectors, so that no score takes the slow scalar loop.
    std::fill(scores[i] + count, scores[i] + padded(count), -std::numeric_limits<float>::infinity());
    totals[i] =
        exponentiate(scores[i], padded(count), scoring.scale, scoring.sink == nullptr ? nullptr : scoring.sink + i);
  }
  add_weighted_rows<Lanes, Heads>(scores, head.values.from(first), count, dim, sums);
  for (int i = 0; i < Heads; ++i) write_rows(sums.from(i), head.output.from(0, i * dim), 1, dim, 1 / totals[i]);
}

template <typename Word, typename Type>
class CachedAttention {
 public:
  CachedAttention(const Tensor& qkv, const Tensor& cache, const Tensor& output, const AttentionOptions& options)
      : qkv_(rows_of(qkv)),
        cache_(rows_of(cache)),
        output_(rows_of(output)),
        tokens_(qkv.size(0)),
        heads_(output.size(1)),
        kv_heads_(cache.size(0) / 2),
        dim_(qkv.size(2)),
        options_(options) {}

  void run(const CacheIndex& index, VectorUnit unit) {
    store(index);
    Index elements = 0;
    for (Index token = 0; const CachedSequence& sequence : index.sequences) {
      add_tasks(sequence, token);
      token += sequence.count;
      elements += sequence.length() * sequence.count * heads_ * dim_;
    }
    // A prefill takes longest, so it goes first.
    std::ranges::stable_partition(tasks_, [](const Task& task) { return task.head.num_queries > 1; });
    for_each_on(unit, std::ssize(tasks_), divide_up(elements, std::ssize(tasks_)), [&](Index item, auto lanes) {
      constexpr int kLanes = decltype(lanes)::value;
      const Task& task = tasks_[item];
      if (task.head.num_queries > 1) return HeadAttention<kLanes, Word, Type>(task.head).forward();
      with_query_count(task.heads, [&](auto heads) { decode<kLanes, decltype(heads)::value>(task.head); });
    });
  }

 private:
  struct Task {
    Head<Type> head;
    Index heads;  ///< It and the query heads that follow it.
  };

  static View<Type> rows_of(const Tensor& x) { return {static_cast<Type::Bits*>(x.data_ptr()), x.stride(0)}; }

  /// A sequence's keys or values in one of the cache's heads.
  [[nodiscard]] View<Type> cached(const CachedSequence& sequence, Index head) const {
    return View<Type>{cache_[head], dim_}.from(sequence.first);
  }

  /// On several threads, because the first write to each page of the cache is slow.
  void store(const CacheIndex& index) const {
    for_each_run(2 * kv_heads_, tokens_ * dim_ * kv_heads_, [&](Index begin, Index end) {
      for (Index token = 0; const CachedSequence& sequence : index.sequences) {
        for (Index position = sequence.cached; position < sequence.length(); ++position, ++token) {
          for (Index head = begin; head < end; ++head) {
            std::copy_n(qkv_[token] + (heads_ + head) * dim_, dim_, cached(sequence, head)[position]);
          }
        }
      }
    });
  }

  void add_tasks(const CachedSequence& sequence, Index token) {
    const Index group = heads_ / kv_heads_;
    for (Index head = 0; head < heads_; head += tasks_.back().heads) {
      tasks_.push_back({{.queries = qkv_.from(token, head * dim_),
                         .keys = cached(sequence, head / group),
                         .values = cached(sequence, kv_heads_ + head / group),
                         .output = output_.from(token, head * dim_),
                         .logsumexp = nullptr,
                         .num_queries = sequence.count,
                         .num_keys = sequence.length(),
                         .head_dim = dim_,
                         .scoring = Scoring::of(options_, dim_, head)},
                        sequence.count > 1 ? 1 : std::min<Index>(kMaxQueries, group - head % group)});
    }
  }

  View<Type> qkv_;
  View<Type> cache_;
  View<Type> output_;
  Index tokens_;
  Index heads_;
  Index kv_heads_;
  Index dim_;
  const AttentionOptions& options_;
  std::vector<Task> tasks_;
};

}  // namespace
}  // namespace trainyard::cpu

namespace trainyard {

Tensor cpu_cached_attention(const Tensor& qkv, const Tensor& cache, const CacheIndex& index,
                            const AttentionOptions& options, VectorUnit unit) {
  const Tensor input = qkv.contiguous();
  Tensor output = at::empty({qkv.size(0), qkv.size(1) - cache.size(0), qkv.size(2)}, qkv.scalar_type());
  cpu::dispatch_word(qkv.scalar_type(), unit, [&]<typename Word, typename Type>(Word, Type) {
    cpu::CachedAttention<Word, Type>(input, cache, output, options).run(index, unit);
  });
  return output;
}

}  // namespace trainyard
