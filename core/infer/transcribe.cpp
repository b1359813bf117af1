#include "infer/transcribe.h"

#include <ATen/ops/log_softmax.h>

#include <algorithm>
#include <cmath>
#include <functional>

#include "infer/inference_batch.h"
#include "infer/reply_text.h"

namespace trainyard {
namespace {

constexpr double kLengthPenalty = 0.8;

struct Hypothesis {
  std::vector<Token> ids;
  double score = 0;        ///< The sum of its tokens' log-probabilities.
  std::size_t parent = 0;  ///< The index, in the previous forward pass, of the beam that this one extends.
};

/// The beams of one clip.
class BeamSearch {
 public:
  BeamSearch(const TextFormat& format, std::size_t beams, std::int64_t max_tokens)
      : format_(format), beams_(beams), max_tokens_(max_tokens), live_(1) {}

  [[nodiscard]] const std::vector<Hypothesis>& live() const { return live_; }
  [[nodiscard]] std::string text() const { return finished_.empty() ? "" : finished_.front().second; }

  /// `choices` holds the top [token, log-probability] pairs of each sequence in the pass. This clip's start at `first`.
  void advance(const Json& choices, std::size_t first) {
    std::vector<Hypothesis> candidates;
    for (std::size_t beam = 0; beam < live_.size(); ++beam) {
      for (const Json& choice : choices[first + beam]) {
        Hypothesis& next = candidates.emplace_back(live_[beam]);
        next.ids.push_back(choice[0]);
        next.score += choice[1].get<double>();
        next.parent = first + beam;
      }
    }
    std::ranges::sort(candidates, std::greater(), &Hypothesis::score);
    live_.clear();
    for (std::size_t rank = 0; rank < candidates.size() && live_.size() < beams_; ++rank) {
      const std::optional<std::string> text = finished_text(candidates[rank].ids);
      if (!text) live_.push_back(candidates[rank]);
      if (text && rank < beams_) finished_.emplace_back(normalized_score(candidates[rank]), *text);
    }
    std::ranges::sort(finished_, std::greater());
    const bool is_full = finished_.size() >= beams_;
    if (is_full && !live_.empty() && normalized_score(live_.front()) <= finished_[beams_ - 1].first) live_.clear();
  }

 private:
  static double normalized_score(const Hypothesis& hypothesis) {
    return hypothesis.score / std::pow(hypothesis.ids.size(), kLengthPenalty);
  }

  /// Returns the transcript if the hypothesis is finished.
  [[nodiscard]] std::optional<std::string> finished_text(std::span<const Token> ids) const {
    const bool stops = std::ranges::count(stop_tokens_, ids.back()) > 0;
    // The end of a turn may not be a single token, so it is also a stop string.
    const SettledText settled =
        settle_text(format_.decode(ids.first(ids.size() - (stops ? 1 : 0))), stop_strings_, /*may_grow=*/false);
    return stops || settled.stopped || std::ssize(ids) >= max_tokens_ ? std::optional(settled.text) : std::nullopt;
  }

  const TextFormat& format_;
  std::vector<Token> stop_tokens_ = format_.stop_tokens();
  std::vector<std::string> stop_strings_ = {format_.end_of_turn()};
  std::size_t beams_;
  std::int64_t max_tokens_;
  std::vector<Hypothesis> live_;
  std::vector<std::pair<double, std::string>> finished_;
};

/// Returns enough top tokens per row to fill the beams even if every stop token is among them.
Json top_choices(const Tensor& logits, const TextFormat& format, std::int64_t beams) {
  // The embedding may be padded beyond the tokenizer's vocabulary.
  const Tensor scores = at::log_softmax(logits.detach(), 1).slice(1, 0, format.vocabulary_size()).nan_to_num().cpu();
  const auto [values, tokens] = scores.topk(std::min(scores.size(1), beams + std::ssize(format.stop_tokens())));
  Json choices = Json::array();
  for (std::int64_t row = 0; row < values.size(0); ++row) {
    Json& row_choices = choices.emplace_back(Json::array());
    for (std::int64_t i = 0; i < values.size(1); ++i) {
      row_choices.push_back({tokens[row][i].item<std::int64_t>(), values[row][i].item<double>()});
    }
  }
  return choices;
}

}  // namespace

void append_prompt(MicroBatch& prompts, const SpeechFormat& format, std::span<const float> waveform) {
  std::vector<std::int64_t> ids(format.audio_tokens(std::ssize(waveform)));
  std::ranges::copy(format.prompt_tokens(), std::back_inserter(ids));
  append_sequence(prompts, ids, 0);
  std::ranges::copy(compute_features(waveform, format.features), std::back_inserter(prompts.features));
  prompts.feature_rows.push_back(format.features.rows(std::ssize(waveform)));
}

MicroBatch prompts_of(const MicroBatch& samples) {
  MicroBatch prompts{.features = samples.features, .feature_rows = samples.feature_rows};
  std::int64_t first = 0;
  for (const std::int64_t length : samples.lengths) {
    const std::int64_t last = *std::ranges::lower_bound(samples.loss_rows, first);
    append_sequence(prompts, std::span(samples.ids).subspan(first, last + 1 - first), 0);
    first += length;
  }
  return prompts;
}

std::vector<std::string> transcribe(Executor& executor, const TextFormat& format, const MicroBatch& prompts,
                                    std::int64_t beams, std::int64_t max_new_tokens) {
  const Mesh& mesh = executor.mesh();
  const Decoder& decoder = executor.plan().model.decoder();
  std::vector<BeamSearch> searches;
  searches.reserve(prompts.lengths.size());
  for (const std::int64_t length : prompts.lengths) {
    searches.emplace_back(format, beams, std::clamp<std::int64_t>(decoder.max_positions - length, 1, max_new_tokens));
  }
  std::vector<KvCache> caches(searches.size(), KvCache(decoder.num_layers));
  for (MicroBatch pass = prompts;;) {
    Batch batch = inference_batch(executor, pass);
    batch.caches = caches;
    const Tensor logits = executor.logits(batch);
    // Only the last stage has logits, and no rank may leave while another still needs its shards.
    const std::vector<Json> all =
        mesh.control.all_gather_object(logits.defined() ? top_choices(logits, format, beams) : Json::array());
    if (std::ranges::all_of(all, &Json::empty)) break;
    const Json& choices = all[mesh.control.size() - mesh.data.size() + mesh.data.rank()];

    pass = {};
    std::vector<KvCache> next_caches;
    for (std::size_t clip = 0, first = 0; clip < searches.size(); ++clip) {
      const std::size_t beam_count = searches[clip].live().size();
      searches[clip].advance(choices, std::exchange(first, first + beam_count));
      for (const Hypothesis& beam : searches[clip].live()) {
        const std::int64_t token = beam.ids.back();
        append_sequence(pass, {&token, 1}, prompts.lengths[clip] + std::ssize(beam.ids) - 1);
        // Attention never modifies a KV cache's tensors in place, so beams can share them.
        next_caches.push_back(caches[beam.parent]);
      }
    }
    caches = std::move(next_caches);
  }
  std::vector<std::string> texts(searches.size());
  std::ranges::transform(searches, texts.begin(), &BeamSearch::text);
  return texts;
}

}  // namespace trainyard
