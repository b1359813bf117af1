#include "infer/search.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

namespace trainyard {
namespace {

/// One hypothesis, whose tokens are sampled or greedy.
class SamplingSearch final : public Search {
 public:
  SamplingSearch(const TextFormat& format, const GenerateRequest& request) : Search(format, request) {}

  [[nodiscard]] TokenQuery query(const Hypothesis& hypothesis) const override {
    return {hypothesis.tokens, options().sampling};
  }

  void advance(std::span<const Choices> choices) override {
    const std::optional<FinishReason> ending = extend(first_live(), choices.front().front());
    stream(first_live());
    if (ending) end_with(std::move(first_live()), *ending);
  }
};

/// transformers' beam search, with MooER's length penalty.
class BeamSearch final : public Search {
 public:
  BeamSearch(const TextFormat& format, const GenerateRequest& request) : Search(format, request) {}

  /// Asks for enough tokens to fill the beams even if every stop token is among them.
  [[nodiscard]] TokenQuery query(const Hypothesis& hypothesis) const override {
    return {hypothesis.tokens, {}, options().beams + std::ssize(options().stop_tokens)};
  }

  void advance(std::span<const Choices> choices) override {
    constexpr double kLengthPenalty = 0.8;
    const double length_factor = std::pow(++steps_, -kLengthPenalty);
    const auto beams = static_cast<std::size_t>(options().beams);
    const std::vector<Candidate> candidates = ranked(choices);
    std::vector<Hypothesis> next;
    for (std::size_t rank = 0; rank < candidates.size() && next.size() < beams; ++rank) {
      Hypothesis hypothesis = live()[candidates[rank].parent];
      hypothesis.parent = candidates[rank].parent;
      const std::optional<FinishReason> ending = extend(hypothesis, candidates[rank].choice);
      if (!ending) {
        next.push_back(std::move(hypothesis));
      } else if (rank < beams) {
        finished_.push_back({hypothesis.score * length_factor, std::move(hypothesis), *ending});
      }
    }
    std::ranges::stable_sort(finished_, std::greater(), &Finished::score);
    const bool is_full = finished_.size() >= beams;
    if (next.empty() || (is_full && next.front().score * length_factor <= finished_[beams - 1].score)) {
      end_with(std::move(finished_.front().hypothesis), finished_.front().reason);
    } else {
      set_live(std::move(next));
    }
  }

 private:
  struct Candidate {
    double score = 0;
    std::size_t parent = 0;
    Choice choice;
  };

  struct Finished {
    double score = 0;  ///< With the length penalty.
    Hypothesis hypothesis;
    FinishReason reason = FinishReason::kStop;
  };

  [[nodiscard]] std::vector<Candidate> ranked(std::span<const Choices> choices) const {
    std::vector<Candidate> candidates;
    for (std::size_t beam = 0; beam < choices.size(); ++beam) {
      for (const Choice& choice : choices[beam]) {
        candidates.push_back({live()[beam].score + std::log(choice.probability), beam, choice});
      }
    }
    std::ranges::stable_sort(candidates, std::greater(), &Candidate::score);
    return candidates;
  }

  std::int64_t steps_ = 0;
  std::vector<Finished> finished_;
};

}  // namespace

std::unique_ptr<Search> Search::of(const TextFormat& format, const GenerateRequest& request) {
  if (request.options.beams > 1) return std::make_unique<BeamSearch>(format, request);
  return std::make_unique<SamplingSearch>(format, request);
}

Search::Search(const TextFormat& format, const GenerateRequest& request)
    : request_(request), live_{{request.prompt, ReplyText(format, request.options.stop_strings, request.prompt)}} {
  if (const std::optional<FinishReason> ending = limit_reached(live_.front())) end_with(live_.front(), *ending);
}

std::optional<FinishReason> Search::limit_reached(const Hypothesis& hypothesis) const {
  if (std::ssize(hypothesis.probabilities) >= options().max_new_tokens) return FinishReason::kMaxNewTokens;
  if (std::ssize(hypothesis.tokens) >= options().context) return FinishReason::kContext;
  return std::nullopt;
}

std::optional<FinishReason> Search::extend(Hypothesis& hypothesis, const Choice& choice) const {
  hypothesis.score += std::log(choice.probability);
  if (std::ranges::count(options().stop_tokens, choice.token) > 0) {
    hypothesis.stop_token = choice.token;
    return FinishReason::kStop;
  }
  hypothesis.tokens.push_back(choice.token);
  hypothesis.probabilities.push_back(choice.probability);
  return hypothesis.text.append(choice.token) ? FinishReason::kStop : limit_reached(hypothesis);
}

void Search::stream(const Hypothesis& hypothesis) {
  const std::string_view text = hypothesis.text.text();
  if (!options().on_text || text.size() == streamed_bytes_) return;
  options().on_text(text.substr(std::exchange(streamed_bytes_, text.size())));
}

void Search::end_with(Hypothesis hypothesis, FinishReason reason) {
  live_.clear();
  hypothesis.text.finish();
  stream(hypothesis);
  reply_ = {.ids = {hypothesis.tokens.begin() + std::ssize(request_.prompt), hypothesis.tokens.end()},
            .probabilities = std::move(hypothesis.probabilities),
            .text = hypothesis.text.text(),
            .finish_reason = reason,
            .stop_token = hypothesis.stop_token};
}

}  // namespace trainyard
