#include "kernels/cpu_attention.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/sum.h>

#include "kernels/autograd.h"
#include "kernels/cpu_attention_head.h"
#include "kernels/cpu_threads.h"

namespace trainyard {
namespace {

using tiles::Index;

Tensor widened(const Tensor& x) { return x.to(at::kFloat).contiguous(); }

/// A task is one query head of one sample.
struct Tasks {
  std::vector<Index> lengths;
  Index query_heads;
  Index kv_heads;
  Index window;
  VectorUnit unit;

  /// Calls `work` with a task's attention, its head's number, and a function that finds its rows of any head in an fp32
  /// tensor of [tokens, heads, head width]. `log_sums` is [query heads, tokens].
  template <typename Work>
  void for_each(const Tensor& heads, const Tensor& output, const Tensor& log_sums, const Work& work) const {
    const Index samples = std::ssize(lengths);
    const Index width = heads.size(2);
    std::vector<Index> firsts(samples);
    std::exclusive_scan(lengths.begin(), lengths.end(), firsts.begin(), Index{0});
    // Head after head, so that every thread gets long samples as well as short ones.
    for_each_on(unit, query_heads * samples, heads.numel() / samples, [&](Index task, auto lanes) {
      const Index head = task / samples;
      const Index first = firsts[task % samples];
      const auto rows_of = [&](const Tensor& x, Index of_head) {
        return tiles::View{x.data_ptr<float>(), x.size(1) * width}.from(first, of_head * width);
      };
      const Index key_head = query_heads + head / (query_heads / kv_heads);
      const tiles::HeadAttention<decltype(lanes)::value> attention(
          {.queries = rows_of(heads, head),
           .keys = rows_of(heads, key_head),
           .values = rows_of(heads, key_head + kv_heads),
           .output = rows_of(output, head),
           .log_sums = log_sums.data_ptr<float>() + head * heads.size(0) + first,
           .tokens = lengths[task % samples],
           .width = width,
           .window = window});
      work(attention, head, rows_of);
    });
  }

  [[nodiscard]] Tensor backward(const Tensor& dy, const Tensor& heads, const Tensor& output,
                                const Tensor& log_sums) const {
    const Tensor dx = at::empty(heads.sizes(), at::kFloat);
    // Heads that share keys and values write their gradients apart.
    const Tensor shares = at::empty({heads.size(0), 2 * query_heads, heads.size(2)}, at::kFloat);
    for_each(heads, output, log_sums, [&](const auto& attention, Index head, const auto& rows_of) {
      attention.backward(
          {rows_of(dy, head), rows_of(dx, head), rows_of(shares, head), rows_of(shares, query_heads + head)});
    });
    Tensor sums = dx.slice(1, query_heads);
    at::sum_out(sums, shares.unflatten(1, {2 * kv_heads, -1}), 2);
    return dx;
  }
};

}  // namespace

Tensor attend_in_tiles(const Tensor& heads, std::int64_t kv_heads, const SampleBounds& samples, std::int64_t window,
                       VectorUnit unit) {
  const Tasks tasks{samples.lengths, heads.size(1) - 2 * kv_heads, kv_heads, window, unit};
  const Tensor input = heads.detach();
  const Tensor exact = at::empty({input.size(0), tasks.query_heads, input.size(2)}, at::kFloat);
  const Tensor log_sums = at::empty({tasks.query_heads, input.size(0)}, at::kFloat);
  tasks.for_each(widened(input), exact, log_sums,
                 [](const auto& attention, Index, const auto&) { attention.forward(); });

  const Tensor output = exact.to(input.scalar_type());
  return with_backward(output, heads, false, [tasks, input, output, log_sums](const Tensor& dy) {
    return tasks.backward(widened(dy), widened(input), widened(output), log_sums).to(input.scalar_type());
  });
}

}  // namespace trainyard
