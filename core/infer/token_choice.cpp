#include "infer/token_choice.h"

#include <ATen/Parallel.h>
#include <ATen/ops/searchsorted.h>

#include <algorithm>
#include <cmath>

namespace trainyard {
namespace {

/// Starts a copy to the host, which is complete after the next sync.
Tensor start_download(const Tensor& values) {
  const Tensor copy = values.to(at::kCPU, values.scalar_type(), /*non_blocking=*/true);
  return backend_of(values).holds_values ? copy : copy.new_zeros(copy.sizes());
}

Tensor select_rows(const Tensor& logits, const std::vector<std::int64_t>& rows) {
  return std::ssize(rows) == logits.size(0) ? logits : logits.index_select(0, to_device(rows, logits.device()));
}

std::span<const float> row_of(const Tensor& logits, std::int64_t row) {
  return {logits.const_data_ptr<float>() + row * logits.stride(0), static_cast<std::size_t>(logits.size(1))};
}

/// Each row's largest logit, on the host.
class Maxima {
 public:
  /// On the CPU, LibTorch vectorizes the search for a maximum but not for its index.
  explicit Maxima(const Tensor& logits) : logits_(logits) {
    if (!backend_of(logits).is_gpu) {
      values_ = logits.amax(1);
      return;
    }
    const auto [values, tokens] = logits.max(1);
    values_ = start_download(values);
    tokens_ = start_download(tokens);
  }

  [[nodiscard]] const Tensor& values() const { return values_; }

  [[nodiscard]] Token token(std::int64_t row) const {
    if (tokens_.defined()) return static_cast<Token>(tokens_.const_data_ptr<std::int64_t>()[row]);
    const std::span<const float> scores = row_of(logits_, row);
    // NOLINTNEXTLINE(modernize-use-ranges): only std::find is unrolled.
    const auto found = std::find(scores.begin(), scores.end(), values_.const_data_ptr<float>()[row]);
    return found == scores.end() ? 0 : static_cast<Token>(found - scores.begin());
  }

 private:
  Tensor logits_;
  Tensor values_;
  Tensor tokens_;
};

/// The most likely tokens of some rows, on the host.
struct TopTokens {
  Tensor log_probabilities;
  Tensor tokens;

  static TopTokens of(const Tensor& logits, std::int64_t vocabulary_size, std::int64_t count) {
    const Tensor scores = logits.log_softmax(1).slice(1, 0, vocabulary_size).nan_to_num();
    const auto [values, tokens] = scores.topk(std::min(count, scores.size(1)));
    return {start_download(values), start_download(tokens)};
  }

  [[nodiscard]] Choices choices(std::int64_t row, std::int64_t count) const {
    Choices choices;
    for (std::int64_t i = 0; i < std::min(count, tokens.size(1)); ++i) {
      choices.push_back({static_cast<Token>(tokens.accessor<std::int64_t, 2>()[row][i]),
                         std::exp(static_cast<double>(row_of(log_probabilities, row)[i]))});
    }
    return choices;
  }
};

/// Tokens drawn from some rows' softmax, on the host. Drawing them on the device spares it from sending their logits.
struct DrawnTokens {
  Tensor tokens;
  Tensor probabilities;

  static DrawnTokens of(const Tensor& logits, const std::vector<std::int64_t>& rows,
                        std::span<const TokenQuery> queries) {
    if (rows.empty()) return {};
    std::vector<float> numbers;
    for (const std::int64_t row : rows) {
      const TokenQuery& query = queries[row];
      // A smaller temperature would round to 0 in fp32, and already gives the argmax.
      constexpr double kColdest = 1e-30;
      numbers.push_back(static_cast<float>(std::max(query.sampling.temperature, kColdest)));
      numbers.push_back(static_cast<float>(query.sampling.uniform(std::ssize(query.sequence))));
    }
    const Tensors temperature_and_uniform = to_device(numbers, logits.device()).view({-1, 2}).chunk(2, 1);
    Tensor weights = select_rows(logits, rows);
    weights = weights.sub(weights.amax(1, true)).div_(temperature_and_uniform[0]).exp_();
    const Tensor sums = weights.cumsum(1);
    const Tensor totals = sums.slice(1, -1);
    const Tensor tokens = at::searchsorted(sums, totals.mul(temperature_and_uniform[1])).clamp_max_(sums.size(1) - 1);
    return {start_download(tokens), start_download(weights.gather(1, tokens).div_(totals))};
  }

  [[nodiscard]] Choice choice(std::int64_t row) const {
    return {static_cast<Token>(tokens.const_data_ptr<std::int64_t>()[row]), probabilities.const_data_ptr<float>()[row]};
  }
};

}  // namespace

std::vector<Choices> choose_tokens(const Executor& executor, const Tensor& logits, std::int64_t vocabulary_size,
                                   std::span<const TokenQuery> queries) {
  std::vector<std::int64_t> greedy_rows;
  std::vector<std::int64_t> sampled_rows;
  std::vector<std::int64_t> drawn_rows;
  std::vector<std::int64_t> beam_rows;
  for (std::int64_t row = 0; const TokenQuery& query : queries) {
    std::vector<std::int64_t>& random = query.sampling.is_softmax() ? drawn_rows : sampled_rows;
    std::vector<std::int64_t>& single = query.sampling.is_argmax() ? greedy_rows : random;
    (query.alternatives > 0 ? beam_rows : single).push_back(row++);
  }
  // The embedding may be padded beyond the tokenizer's vocabulary.
  const Tensor known = logits.slice(1, 0, vocabulary_size);
  const Maxima maxima(known);
  const Tensor sampled = sampled_rows.empty() ? Tensor() : start_download(select_rows(known, sampled_rows));
  const DrawnTokens drawn = DrawnTokens::of(known, drawn_rows, queries);
  const std::int64_t most = std::ranges::max(queries, {}, &TokenQuery::alternatives).alternatives;
  const TopTokens top = most == 0 ? TopTokens() : TopTokens::of(select_rows(logits, beam_rows), vocabulary_size, most);
  synchronize_compute(logits.device());
  executor.check_fp16_overflow(maxima.values());

  std::vector<Choices> choices(queries.size());
  for (const std::int64_t row : greedy_rows) choices[row] = {{maxima.token(row)}};
  for (std::int64_t i = 0; const std::int64_t row : drawn_rows) choices[row] = {drawn.choice(i++)};
  for (std::int64_t i = 0; const std::int64_t row : beam_rows)
    choices[row] = top.choices(i++, queries[row].alternatives);
  at::parallel_for(0, std::ssize(sampled_rows), 1, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) {
      const TokenQuery& query = queries[sampled_rows[i]];
      choices[sampled_rows[i]] = {choose_token(row_of(sampled, i), query.sequence, query.sampling)};
    }
  });
  return choices;
}

}  // namespace trainyard
