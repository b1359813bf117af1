#include "job/untrained_tokens.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <numeric>
#include <set>
#include <span>

#include "modalities/text/text_samples.h"
#include "modalities/traits.h"
#include "model/parts/decoder_spec.h"
#include "model/source/base_weights.h"
#include "model/source/resized_embeddings.h"

namespace trainyard {
namespace {

using Row = std::vector<float>;
using Names = std::map<Token, std::string>;

// A chat template's tokens occur in every sample, so a subset of a large corpus is enough.
constexpr std::int64_t kMaxSamples = 2000;
constexpr std::size_t kMaxUsedTokens = 256;
constexpr std::size_t kMaxNamed = 5;
// Llama 3's unused rows are almost zero.
constexpr double kZeroNorm = 1e-9;
// In other models, unused rows are nearly identical. Relative to its norm, <|im_end|> is 0.015 from another added token
// in SmolLM2-135M, and 0.14 in the chat-tuned model.
constexpr double kSimilarDistance = 0.05;
// Rows are first compared loosely on this many columns, to avoid reading the whole table.
constexpr std::int64_t kFirstColumns = 32;
constexpr double kLooseDistance = 0.25;

double norm_of(std::span<const float> row) {
  return std::sqrt(std::transform_reduce(row.begin(), row.end(), row.begin(), 0.0));
}

/// Compares the first other.size() columns, relative to the norm of `row` over those columns.
bool is_near(std::span<const float> row, const Row& other, double distance) {
  const auto squared_gap = [](double one, double two) { return (one - two) * (one - two); };
  const double gap =
      std::sqrt(std::transform_reduce(other.begin(), other.end(), row.begin(), 0.0, std::plus<>(), squared_gap));
  return gap <= distance * norm_of(row.first(other.size()));
}

Names added_tokens(const ModelSource& model) {
  Names names;
  const Json description = model.text().tokenizer_json();
  for (const Json& token : description.at("added_tokens")) {
    const auto id = token.at("id").get<Token>();
    if (id < model.spec.decoder().vocab_size) names[id] = token.at("content").get<std::string>();
  }
  return names;
}

/// Returns the tokens in `used` whose row is zero or nearly equal to another row.
std::set<Token> untrained_rows(const TensorReader& files, const StoredTensor& table, const std::set<Token>& used) {
  const std::int64_t width = table.shape.back();
  const auto read = [&](std::int64_t row, std::int64_t columns) {
    return read_floats(files, table, row * width, std::min(columns, width));
  };
  std::set<Token> untrained;
  std::map<Token, Row> undecided;
  for (const Token token : used) {
    Row row = read(token, width);
    if (norm_of(row) < kZeroNorm) {
      untrained.insert(token);
    } else {
      undecided[token] = std::move(row);
    }
  }
  for (std::int64_t other = 0; other < table.shape.front() && !undecided.empty(); ++other) {
    const Row start = read(other, kFirstColumns);
    std::erase_if(undecided, [&](const auto& entry) {
      const auto& [token, row] = entry;
      const bool is_similar =
          token != other && is_near(row, start, kLooseDistance) && is_near(row, read(other, width), kSimilarDistance);
      if (is_similar) untrained.insert(token);
      return is_similar;
    });
  }
  return untrained;
}

struct TokenUses {
  std::set<Token> read;
  std::set<Token> written;
};

TokenUses uses_of(const Names& added, const TextSamples& samples) {
  TokenUses uses;
  const auto note = [&](std::set<Token>& tokens, Token token) {
    if (tokens.size() < kMaxUsedTokens && added.contains(token)) tokens.insert(token);
  };
  const std::int64_t count = std::min(samples.size(), kMaxSamples);
  for (std::int64_t i = 0; i < count; ++i) {
    const LabelledTokens sample = samples.sample(i * samples.size() / count);
    for (std::size_t at = 0; at < sample.input_ids.size(); ++at) {
      note(uses.read, sample.input_ids[at]);
      note(uses.written, sample.labels[at]);
    }
  }
  return uses;
}

std::string list_tokens(const std::set<Token>& tokens, const Names& added) {
  std::vector<std::string> names;
  for (const Token token : tokens) {
    if (names.size() < kMaxNamed) names.push_back(added.at(token));
  }
  if (tokens.size() > names.size()) names.push_back(fmt::format("and {} more", tokens.size() - names.size()));
  return fmt::format("{}", fmt::join(names, ", "));
}

}  // namespace

bool adapt_untrained_tokens(Job& job) {
  ModelSource& model = job.model;
  if (!traits_of(job.recipe.task).has_text_rows) return false;
  if (!model.spec.lora || model.is_run_copy || !has_weight_files(model.weights)) return false;
  const auto& net = std::get<DecoderSpec>(model.spec.net);
  const Names added = added_tokens(model);
  const TokenUses uses = uses_of(added, job.train.as<TextSamples>());
  const BaseWeights base(model, {});

  std::set<Token> untrained;
  std::vector<std::string> modules;
  const auto examine = [&](const std::string& module, TensorId table, const std::set<Token>& used) {
    const TensorSpec& tensor = model.spec.tensors[table];
    if (tensor.trained) return;
    std::set<Token> found = model.tables ? untrained_rows(model.tables->files(), *model.tables->find(tensor.name), used)
                                         : untrained_rows(base.files(), base.stored(table), used);
    if (!found.empty()) modules.push_back(module);
    untrained.merge(found);
  };
  if (!net.tokens_adapter) examine(net.decoder.names.embed_tokens, net.embed_tokens, uses.read);
  if (!net.head_adapter) examine(net.decoder.names.head, net.head, uses.written);
  if (modules.empty()) return false;

  // DoRA cannot adapt the embedding or the head.
  LoraSettings lora = *model.spec.lora;
  job.notices.push_back(
      fmt::format("model.lora.{} also gets {}. The model never trained its rows for {}, which the data uses, "
                  "and could not learn to read or write them, or to stop, while those are frozen.",
                  lora.dora ? "train_modules" : "targets", fmt::join(modules, " and "), list_tokens(untrained, added)));
  std::vector<std::string>& setting = lora.dora ? lora.train_modules : lora.targets;
  setting.insert(setting.end(), modules.begin(), modules.end());
  Decoder decoder = net.decoder;
  decoder.tied = decoder.tied || model.spec.unties_head();
  model.spec = with_quantization(make_model_spec(decoder, lora), job.recipe.model.quantize);
  job.recipe.model.lora = lora;
  return true;
}

}  // namespace trainyard
