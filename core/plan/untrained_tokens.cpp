#include "plan/untrained_tokens.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <numeric>
#include <set>

namespace trainyard {
namespace {

using Row = std::vector<float>;
using Names = std::map<Token, std::string>;

// A template's tokens are in every sample, so a few of a large corpus tell.
constexpr std::int64_t kMostSamples = 2000;
constexpr std::size_t kMostAddedTokens = 1024;
constexpr std::size_t kMostNamed = 5;
// Llama 3's unused rows are all but zero.
constexpr double kBlankLength = 1e-9;
// Other models' unused rows drift together. Relative to its length, <|im_end|> lies 0.015 from another added token in
// SmolLM2-135M, and 0.14 once that is tuned for chat.
constexpr double kTwinDistance = 0.05;

double distance(const Row& first, const Row& second) {
  const auto squared_gap = [](double one, double other) { return (one - other) * (one - other); };
  return std::sqrt(std::transform_reduce(first.begin(), first.end(), second.begin(), 0.0, std::plus<>(), squared_gap));
}

Names added_tokens(const ModelSource& model) {
  Names names;
  const Json description = model.text().tokenizer_description();
  for (const Json& token : description.at("added_tokens")) {
    const auto id = token.at("id").get<Token>();
    if (id < model.spec.decoder().vocabulary && names.size() < kMostAddedTokens) {
      names[id] = token.at("content").get<std::string>();
    }
  }
  return names;
}

/// Those of `used` whose row in the table is blank, or the twin of another added token's.
std::set<Token> untrained_rows(const BaseWeights& base, TensorId table, const Names& added,
                               const std::set<Token>& used) {
  const StoredTensor& stored = base.stored(table);
  const std::int64_t width = stored.shape.back();
  std::map<Token, Row> rows;
  for (const auto& entry : added) rows[entry.first] = read_floats(base.files(), stored, entry.first * width, width);
  std::set<Token> untrained;
  for (const Token token : used) {
    const Row& row = rows.at(token);
    const double length = distance(row, Row(width));
    const auto is_twin = [&](const auto& other) {
      return other.first != token && distance(row, other.second) < kTwinDistance * length;
    };
    if (length < kBlankLength || std::ranges::any_of(rows, is_twin)) untrained.insert(token);
  }
  return untrained;
}

struct Uses {
  std::set<Token> read;
  std::set<Token> written;
};

Uses uses_of(const Names& added, const TextSamples& samples) {
  Uses uses;
  const std::int64_t count = std::min(samples.size(), kMostSamples);
  for (std::int64_t i = 0; i < count; ++i) {
    const LabelledTokens sample = samples.sample(i * samples.size() / count);
    for (std::size_t at = 0; at < sample.input_ids.size(); ++at) {
      if (added.contains(sample.input_ids[at])) uses.read.insert(sample.input_ids[at]);
      if (added.contains(sample.labels[at])) uses.written.insert(sample.labels[at]);
    }
  }
  return uses;
}

}  // namespace

std::optional<std::string> untrained_tokens_notice(const ModelSource& model, const BaseWeights& base,
                                                   const TextSamples& samples) {
  const auto& net = std::get<DecoderSpec>(model.spec.net);
  const Names added = added_tokens(model);
  const Uses uses = uses_of(added, samples);
  std::set<Token> untrained;
  if (!model.spec.tensors[net.tokens].trained && !net.tokens_adapter) {
    untrained.merge(untrained_rows(base, net.tokens, added, uses.read));
  }
  if (!model.spec.tensors[net.head].trained && !net.head_adapter) {
    untrained.merge(untrained_rows(base, net.head, added, uses.written));
  }
  if (untrained.empty()) return std::nullopt;

  std::vector<std::string> names;
  for (const Token token : untrained) {
    if (names.size() < kMostNamed) names.push_back(added.at(token));
  }
  if (untrained.size() > names.size()) names.push_back(fmt::format("and {} more", untrained.size() - names.size()));
  return fmt::format(
      "The model seems never to have trained its rows for {}, which the data uses. LoRA leaves them frozen, so it may "
      "not learn to read or write them, or to stop. Set model.lora.train_modules to [{}, {}].",
      fmt::join(names, ", "), net.decoder.names.tokens, net.decoder.names.head);
}

}  // namespace trainyard
