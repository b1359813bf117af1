#pragma once

#include <memory>
#include <span>
#include <vector>

#include "infer/generate.h"
#include "infer/reply_text.h"
#include "infer/token_choice.h"

namespace trainyard {

/// A prompt and one continuation of it.
struct Hypothesis {
  std::vector<Token> tokens;
  ReplyText text;
  std::vector<double> probabilities;  ///< Of each generated token.
  double score = 0;                   ///< The sum of their logarithms.
  std::size_t parent = 0;             ///< The index of the hypothesis that this one extends.
  std::optional<Token> stop_token;
};

/// Decides how one request's reply continues and when it ends: by sampling, or by beam search.
class Search {
 public:
  /// `format` and `request` must outlive the search.
  static std::unique_ptr<Search> of(const TextFormat& format, const GenerateRequest& request);
  virtual ~Search() = default;

  /// The hypotheses to extend, all of one length. Empty once the reply is complete.
  [[nodiscard]] const std::vector<Hypothesis>& live() const { return live_; }
  [[nodiscard]] virtual TokenQuery query(const Hypothesis& hypothesis) const = 0;
  /// Takes the answer to each live hypothesis's query.
  virtual void advance(std::span<const Choices> choices) = 0;
  /// Ends with the most likely live hypothesis.
  void interrupt() { end_with(live_.front(), FinishReason::kInterrupted); }

  [[nodiscard]] Reply take_reply() { return std::move(reply_); }

 protected:
  Search(const TextFormat& format, const GenerateRequest& request);

  [[nodiscard]] const GenerateOptions& options() const { return request_.options; }
  /// Appends a token, unless it is a stop token. Returns the reason if that ends the hypothesis.
  std::optional<FinishReason> extend(Hypothesis& hypothesis, const Choice& choice) const;
  void set_live(std::vector<Hypothesis> live) { live_ = std::move(live); }
  [[nodiscard]] Hypothesis& first_live() { return live_.front(); }
  /// Passes any new text to `on_text`.
  void stream(const Hypothesis& hypothesis);
  void end_with(Hypothesis hypothesis, FinishReason reason);

 private:
  [[nodiscard]] std::optional<FinishReason> limit_reached(const Hypothesis& hypothesis) const;

  const GenerateRequest& request_;
  std::vector<Hypothesis> live_;
  std::size_t streamed_bytes_ = 0;
  Reply reply_;
};

}  // namespace trainyard
