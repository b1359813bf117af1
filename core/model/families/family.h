#pragma once

#include <string>
#include <vector>
#include "model/decoder.h"
#include "model/families/gguf_naming.h"
#include "model/families/stored_names.h"
#include "model/model_config.h"

namespace trainyard {

/// A model with random weights, for preset:NAME.
struct ModelPreset {
  std::string name;
  std::string config;  ///< JSON, without model_type and architectures.
};

/// The vision-language model that has a family as its text model, under text_config.
struct MultimodalWrapper {
  std::string model_type;  ///< Empty if there is none.
  std::string architecture;
};

/// Everything that is particular to one family of decoders.
struct Family {
  std::string model_type;
  std::vector<std::string> architectures;  ///< transformers' classes: the one with the LM head, then the bare one.
  /// Absent fields get transformers' defaults. Throws FileError for a field that cannot be honoured.
  Decoder (*read)(const ModelConfig&) = nullptr;
  // Other families refuse quantization_config and per_layer_config.
  bool reads_mxfp4 = false;
  bool reads_per_layer_config = false;
  bool overflows_fp16 = false;  ///< Its published models have activations beyond 65,504.
  MultimodalWrapper multimodal;
  std::vector<StoredAs> stored;
  bool is_published_stacked = false;  ///< Exports then ignore `stored`, which only some files follow.
  GgufNaming gguf;
  std::vector<ModelPreset> presets;
};

// NOLINTNEXTLINE(cppcoreguidelines-macro-usage): the list is expanded twice, so that a family is one line of it.
#define TRAINYARD_FAMILY(name) Family name##_family();
#include "model/families/list.h"
#undef TRAINYARD_FAMILY

const std::vector<Family>& all_families();
const Family& family_of(const Decoder& decoder);

/// Returns the text model's config: that under text_config in a vision-language model, with its tie_word_embeddings.
ModelConfig text_config_of(const ModelConfig& config);

}  // namespace trainyard
