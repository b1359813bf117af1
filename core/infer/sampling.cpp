#include "infer/sampling.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <vector>

#include "base/random.h"

namespace trainyard {
namespace {

struct Candidate {
  Token token = 0;
  double weight = 0;
};
using Candidates = std::vector<Candidate>;

/// A token is penalised once, however often it has occurred.
std::vector<float> penalised(std::span<const float> logits, std::span<const Token> sequence, float penalty) {
  std::vector<float> scores(logits.begin(), logits.end());
  for (const Token token : sequence) {
    if (token < std::ssize(logits))
      scores[token] = logits[token] < 0 ? logits[token] * penalty : logits[token] / penalty;
  }
  return scores;
}

double total_weight(const Candidates& candidates) {
  double total = 0;
  for (const Candidate& each : candidates) total += each.weight;
  return total;
}

/// Returns the lowest score that top-k keeps. Ties with the k-th token are kept too, as in transformers.
float top_k_threshold(std::span<const float> scores, std::int64_t count) {
  if (count == 0 || count >= std::ssize(scores)) return -std::numeric_limits<float>::infinity();
  std::vector<float> top(count);
  std::ranges::partial_sort_copy(scores, top, std::greater());
  return top.back();
}

/// Nucleus sampling: keeps the smallest set of most likely tokens whose probabilities sum to `top_p`.
void keep_top_p(Candidates& candidates, double top_p) {
  if (top_p >= 1) return;
  const double total = total_weight(candidates);
  // Tokens below this weight cannot be in the nucleus, and dropping them first leaves few to sort.
  const double negligible = (1 - top_p) * total / static_cast<double>(candidates.size() + 1);
  std::erase_if(candidates, [&](const Candidate& each) { return each.weight < negligible; });
  std::ranges::sort(candidates, std::greater(), &Candidate::weight);
  std::size_t kept = 1;
  for (double sum = candidates.front().weight; kept < candidates.size() && sum < top_p * total; ++kept) {
    sum += candidates[kept].weight;
  }
  candidates.resize(kept);
}

}  // namespace

double Sampling::uniform(std::int64_t position) const {
  return RandomKey(seed).with("sampling").with(step).with(sample).with(position).uniform();
}

Choice choose_token(std::span<const float> logits, std::span<const Token> sequence, const Sampling& sampling) {
  const std::vector<float> scores = penalised(logits, sequence, static_cast<float>(sampling.repetition_penalty));
  const auto best = std::ranges::max_element(scores);
  const auto argmax = static_cast<Token>(best - scores.begin());
  // Non-finite scores do not form a distribution.
  if (sampling.temperature == 0 || !std::isfinite(*best)) return {argmax};

  Candidates candidates;
  const float threshold = top_k_threshold(scores, sampling.top_k);
  for (Token token = 0; token < std::ssize(scores); ++token) {
    if (scores[token] < threshold) continue;
    const double weight = std::exp((static_cast<double>(scores[token]) - *best) / sampling.temperature);
    if (weight > 0) candidates.push_back({token, weight});
  }
  keep_top_p(candidates, sampling.top_p);

  const double total = total_weight(candidates);
  double rest = total * sampling.uniform(std::ssize(sequence));
  for (const Candidate& each : candidates) {
    rest -= each.weight;
    if (rest <= 0) return {each.token, each.weight / total};
  }
  return {argmax, 1 / total};
}

}  // namespace trainyard
