#include "export/gguf/architecture.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "export/gguf/description.h"
#include "model/families/family.h"
#include "model/parts/decoder_spec.h"

namespace trainyard::gguf {
namespace {

[[noreturn]] void refuse_model(std::string_view what) {
  throw InputError(fmt::format("llama.cpp cannot run {}. Use --format hf.", what));
}

/// Its tensors are the original's, with the same ids, and then perhaps a head that is no longer tied.
ModelSpec equivalent_model(const Description& file) {
  Decoder decoder = file.decoder;
  if (decoder.norm == NormKind::kRmsOnePlus) decoder.norm = NormKind::kRms;
  if (file.naming.head == GgufHead::kSeparate) decoder.tied = false;
  if (file.naming.head == GgufHead::kTied && !decoder.tied) {
    file.refuse("its own LM head, which tie_word_embeddings false or LoRA on the embedding or the head gives it");
  }
  for (DecoderLayer& layer : decoder.layers) {
    for (ResidualBranch& branch : layer.branches) {
      const auto* attention = std::get_if<AttentionPart>(&branch.part->kind);
      if (attention == nullptr || file.score_scale(*attention) == own_score_scale(*attention)) continue;
      AttentionPart rescaled = *attention;
      rescaled.scale = file.score_scale(*attention);
      branch.part = layer_part(rescaled);
    }
  }
  return make_model_spec(decoder, std::nullopt);
}

Layout describe_as(const ModelSpec& spec, const GgufNaming& naming) {
  Description file{spec, std::get<DecoderSpec>(spec.net), spec.decoder(), naming};
  set_model_fields(file);
  set_rope_fields(file);
  file.layout.spec = equivalent_model(file);
  map_tensors(file);
  return std::move(file.layout);
}

}  // namespace

std::string Description::key(std::string_view field) const { return fmt::format("{}.{}", naming.architecture, field); }

void Description::refuse(std::string_view setting) const {
  refuse_model(fmt::format("a {} model with {}", decoder.family, setting));
}

const AttentionPart* Description::sliding_attention() const {
  if (naming.layers == GgufLayers::kAlike || naming.layers == GgufLayers::kPeriodicDeltaRule) return nullptr;
  for (const AttentionSpec* attention : parts_of<AttentionSpec>(model)) {
    if (attention->part.window > 0) return &attention->part;
  }
  return nullptr;
}

const AttentionPart& Description::global_attention() const {
  const std::vector<const AttentionSpec*> all = parts_of<AttentionSpec>(model);
  const auto full = std::ranges::find(all, 0, [](const AttentionSpec* each) { return each->part.window; });
  // llama.cpp aborts if the cache for full attention has no layers.
  if (all.empty() || (full == all.end() && sliding_attention() != nullptr)) refuse("no full_attention in layer_types");
  return (full == all.end() ? all.front() : *full)->part;
}

double Description::score_scale(const AttentionPart& attention) const {
  if (naming.reads_multipliers) return own_score_scale(attention);
  if (naming.unscaled_scores) return 1;
  const bool by_hidden_size = std::ssize(decoder.layers) == naming.scores_by_hidden_size_at;
  const std::int64_t size = by_hidden_size ? decoder.hidden_size / attention.num_heads : attention.head_dim;
  return 1 / std::sqrt(static_cast<double>(size));
}

double own_score_scale(const AttentionPart& attention) {
  return attention.scale.value_or(1 / std::sqrt(static_cast<double>(attention.head_dim)));
}

Layout describe_architecture(const ModelSpec& spec) {
  if (!std::holds_alternative<DecoderSpec>(spec.net)) refuse_model("an image model");
  const GgufNaming& naming = family_of(spec.decoder()).gguf;
  if (naming.architecture.empty()) refuse_model(fmt::format("a {} model", spec.decoder().family));
  try {
    return describe_as(spec, naming);
  } catch (const InputError& refusal) {
    if (naming.fallback == nullptr) throw;
    try {
      return describe_as(spec, *naming.fallback);
    } catch (const InputError&) {
      // The first reason is the one about the user's own family.
      throw InputError(refusal.what());
    }
  }
}

}  // namespace trainyard::gguf
