#include "kernels/cpu_attention.h"

#include <ATen/ops/empty.h>

#include "kernels/autograd.h"
#include "kernels/cpu_attention_head.h"

namespace trainyard::cpu {
namespace {

/// One head's rows in a contiguous tensor of [tokens, heads, head_dim].
template <typename Type>
View<Type> head_rows(const Tensor& x, Index first_token, Index head) {
  return View<Type>{static_cast<Type::Bits*>(x.data_ptr()), x.stride(0)}.from(first_token, head * x.size(2));
}

/// What the forward pass saves. A task is one query head of one sample.
struct PackedAttention {
  Tensor qkv;
  Tensor output;
  Tensor logsumexp;  ///< [query heads, tokens]
  std::vector<Span> samples;
  Index num_kv_heads;
  AttentionOptions options;
  VectorUnit unit;

  /// Calls `work` with each task's attention, dtype, first token and head.
  template <typename Work>
  void for_each_task(const Work& work) const {
    const Index heads = output.size(1);
    const Index tasks = heads * std::ssize(samples);
    dispatch_word(qkv.scalar_type(), unit, [&]<typename Word, typename Type>(Word, Type type) {
      for_each_on(unit, tasks, qkv.numel() / std::ssize(samples), [&](Index task, auto lanes) {
        const Index head = task % heads;
        const auto [first, tokens] = samples[task / heads];
        const Index key_head = heads + head / (heads / num_kv_heads);
        const HeadAttention<decltype(lanes)::value, Word, Type> attention(
            {.queries = head_rows<Type>(qkv, first, head),
             .keys = head_rows<Type>(qkv, first, key_head),
             .values = head_rows<Type>(qkv, first, key_head + num_kv_heads),
             .output = head_rows<Type>(output, first, head),
             .logsumexp = logsumexp.data_ptr<float>() + head * qkv.size(0) + first,
             .num_queries = tokens,
             .num_keys = tokens,
             .head_dim = qkv.size(2),
             .scoring = Scoring::of(options, qkv.size(2), head)});
        work(attention, type, first, head);
      });
    });
  }

  /// Returns the gradients of qkv and of the sinks.
  [[nodiscard]] Tensors backward(const Tensor& dy) const {
    const Index heads = output.size(1);
    Tensor dx = at::empty(qkv.sizes(), qkv.options());
    // With GQA, query heads share keys and values, so each writes its own dK and dV, to be summed afterwards.
    const Tensor d_kv = at::empty({qkv.size(0), 2 * heads, qkv.size(2)}, at::kFloat);
    const Tensor d_sinks = options.sinks.defined() ? at::empty(logsumexp.sizes(), at::kFloat) : Tensor();
    for_each_task([&]<typename Type>(const auto& attention, Type, Index first, Index head) {
      attention.backward({head_rows<Type>(dy, first, head), head_rows<Type>(dx, first, head),
                          head_rows<Fp32>(d_kv, first, head), head_rows<Fp32>(d_kv, first, heads + head),
                          d_sinks.defined() ? d_sinks.data_ptr<float>() + head * qkv.size(0) + first : nullptr});
    });
    dispatch_dtype(qkv.scalar_type(), [&]<typename Type>(Type) {
      sum_groups(head_rows<Fp32>(d_kv, 0, 0), head_rows<Type>(dx, 0, heads));
    });
    return {dx, d_sinks.defined() ? d_sinks.sum(1) : d_sinks};
  }

  template <typename Type>
  void sum_groups(View<Fp32> per_head, View<Type> sums) const {
    const Index dim = qkv.size(2);
    const Index group = output.size(1) / num_kv_heads;
    for_each_on(unit, qkv.size(0), per_head.row_stride, [&](Index token) {
      for (Index head = 0; head < 2 * num_kv_heads; ++head) {
        const View<Fp32> first = per_head.from(token, head * group * dim);
        for (Index i = 1; i < group; ++i) write_rows(first.from(0, i * dim), first, 1, dim, 1, Result::kAccumulate);
        write_rows(first, sums.from(token, head * dim), 1, dim);
      }
    });
  }
};

}  // namespace
}  // namespace trainyard::cpu

namespace trainyard {

Tensor cpu_attention(const Tensor& qkv, std::int64_t num_kv_heads, const SampleBounds& samples,
                     const AttentionOptions& options, VectorUnit unit) {
  const std::int64_t heads = qkv.size(1) - 2 * num_kv_heads;
  cpu::PackedAttention saved{.qkv = qkv.detach().contiguous(),
                             .output = at::empty({qkv.size(0), heads, qkv.size(2)}, qkv.scalar_type()),
                             .logsumexp = at::empty({heads, qkv.size(0)}, at::kFloat),
                             .num_kv_heads = num_kv_heads,
                             .options = options,
                             .unit = unit};
  for (std::int64_t first = 0; const std::int64_t length : samples.lengths) {
    saved.samples.push_back({std::exchange(first, first + length), length});
  }
  // Longest first, so that the threads finish together.
  std::ranges::sort(saved.samples, std::greater(), &cpu::Span::count);
  saved.for_each_task([](const auto& attention, auto...) { attention.forward(); });
  const auto backward = [saved](const Tensors& dy) { return saved.backward(dy.front().contiguous()); };
  return with_joint_backward({saved.output}, {qkv, options.sinks}, false, backward).front();
}

}  // namespace trainyard
