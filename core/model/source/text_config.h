#pragma once

#include "model/source/model_source.h"

// A vision-language model's config.json has the text model's fields under text_config.

namespace trainyard {

/// Whether the model is the text model of a vision-language checkpoint.
bool is_multimodal(const ModelSource& model);

/// Returns the object in `config` that holds the fields of `decoder`, which was read from it.
Json& text_fields(Json& config, const Decoder& decoder);

/// Sets the vocabulary size in a config and in the decoder that was read from it.
void set_vocab_size(Json& config, Decoder& decoder, std::int64_t size);

}  // namespace trainyard
