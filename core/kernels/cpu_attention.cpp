#include "kernels/cpu_attention.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/sum.h>

#include "kernels/autograd.h"
#include "kernels/cpu_attention_head.h"
#include "kernels/cpu_threads.h"

namespace trainyard {
namespace {

using tiles::Index;

Tensor contiguous_fp32(const Tensor& x) { return x.to(at::kFloat).contiguous(); }

/// A task is one query head of one sample.
struct Tasks {
  std::vector<Index> lengths;
  Index query_heads;
  Index num_kv_heads;
  Index window;
  VectorUnit unit;

  /// Calls `work` with each task's attention, its head index, and a function that returns the task's rows of any head
  /// in an fp32 tensor of [tokens, heads, head_dim]. `logsumexp` is [query heads, tokens].
  template <typename Work>
  void for_each(const Tensor& qkv, const Tensor& output, const Tensor& logsumexp, const Work& work) const {
    const Index samples = std::ssize(lengths);
    const Index head_dim = qkv.size(2);
    std::vector<Index> offsets(samples);
    std::exclusive_scan(lengths.begin(), lengths.end(), offsets.begin(), Index{0});
    // Head-major order gives every thread both long and short samples.
    for_each_on(unit, query_heads * samples, qkv.numel() / samples, [&](Index task, auto lanes) {
      const Index head = task / samples;
      const Index first = offsets[task % samples];
      const auto rows_of = [&](const Tensor& x, Index head_index) {
        return tiles::View{x.data_ptr<float>(), x.size(1) * head_dim}.from(first, head_index * head_dim);
      };
      const Index key_head = query_heads + head / (query_heads / num_kv_heads);
      const tiles::HeadAttention<decltype(lanes)::value> attention(
          {.queries = rows_of(qkv, head),
           .keys = rows_of(qkv, key_head),
           .values = rows_of(qkv, key_head + num_kv_heads),
           .output = rows_of(output, head),
           .logsumexp = logsumexp.data_ptr<float>() + head * qkv.size(0) + first,
           .tokens = lengths[task % samples],
           .head_dim = head_dim,
           .window = window});
      work(attention, head, rows_of);
    });
  }

  [[nodiscard]] Tensor backward(const Tensor& dy, const Tensor& qkv, const Tensor& output,
                                const Tensor& logsumexp) const {
    const Tensor dx = at::empty(qkv.sizes(), at::kFloat);
    // With GQA, query heads share keys and values, so each writes its own dK and dV, to be summed afterwards.
    const Tensor d_kv_per_head = at::empty({qkv.size(0), 2 * query_heads, qkv.size(2)}, at::kFloat);
    for_each(qkv, output, logsumexp, [&](const auto& attention, Index head, const auto& rows_of) {
      attention.backward({rows_of(dy, head), rows_of(dx, head), rows_of(d_kv_per_head, head),
                          rows_of(d_kv_per_head, query_heads + head)});
    });
    Tensor sums = dx.slice(1, query_heads);
    at::sum_out(sums, d_kv_per_head.unflatten(1, {2 * num_kv_heads, -1}), 2);
    return dx;
  }
};

}  // namespace

Tensor cpu_attention(const Tensor& qkv, std::int64_t num_kv_heads, const SampleBounds& samples, std::int64_t window,
                     VectorUnit unit) {
  const Tasks tasks{samples.lengths, qkv.size(1) - 2 * num_kv_heads, num_kv_heads, window, unit};
  const Tensor input = qkv.detach();
  const Tensor output_fp32 = at::empty({input.size(0), tasks.query_heads, input.size(2)}, at::kFloat);
  const Tensor logsumexp = at::empty({tasks.query_heads, input.size(0)}, at::kFloat);
  tasks.for_each(contiguous_fp32(input), output_fp32, logsumexp,
                 [](const auto& attention, Index, const auto&) { attention.forward(); });

  const Tensor output = output_fp32.to(input.scalar_type());
  return with_backward(output, qkv, false, [tasks, input, output, logsumexp](const Tensor& dy) {
    return tasks.backward(contiguous_fp32(dy), contiguous_fp32(input), contiguous_fp32(output), logsumexp)
        .to(input.scalar_type());
  });
}

}  // namespace trainyard
