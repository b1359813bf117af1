#pragma once

#include <string>
#include <string_view>

#include "export/gguf/architecture.h"
#include "model/families/gguf_naming.h"
#include "model/parts/part.h"

// The steps of describe_architecture(). Each throws InputError for a setting that the architecture cannot run.

namespace trainyard::gguf {

struct Description {
  const ModelSpec& model;
  const DecoderSpec& net;
  const Decoder& decoder;
  const GgufNaming& naming;
  Layout layout;

  /// Returns the key of one of the architecture's fields.
  [[nodiscard]] std::string key(std::string_view field) const;
  [[noreturn]] void refuse(std::string_view setting) const;

  /// The first attention that llama.cpp gives a sliding window. Null if there is none.
  [[nodiscard]] const AttentionPart* sliding_attention() const;
  /// The attention that the fields without a suffix describe: the first full one, if there is one.
  [[nodiscard]] const AttentionPart& global_attention() const;
  /// The factor by which llama.cpp will multiply the attention scores.
  [[nodiscard]] double score_scale(const AttentionPart& attention) const;
};

/// Null if the layer has no such part.
template <typename Spec>
const Spec* first_part(const LayerSpec& layer) {
  const std::vector<const Spec*> parts = parts_of<Spec>(layer.branches);
  return parts.empty() ? nullptr : parts.front();
}

double own_score_scale(const AttentionPart& attention);

void set_model_fields(Description& file);
void set_rope_fields(Description& file);
/// Needs the layout's spec, and fills in its folds and tensors.
void map_tensors(Description& file);

}  // namespace trainyard::gguf
