#include "model/source/text_config.h"

#include "model/families/family.h"

namespace trainyard {
namespace {

bool wraps(const Json& config, const Decoder& decoder) {
  return config.contains("model_type") && config["model_type"] == family_of(decoder).multimodal.model_type;
}

}  // namespace

bool is_multimodal(const ModelSource& model) {
  return std::holds_alternative<DecoderSpec>(model.spec.net) && wraps(model.config, model.spec.decoder());
}

Json& text_fields(Json& config, const Decoder& decoder) {
  return wraps(config, decoder) ? config["text_config"] : config;
}

void set_vocab_size(Json& config, Decoder& decoder, std::int64_t size) {
  Json& text = text_fields(config, decoder);
  text["vocab_size"] = decoder.vocab_size = size;
  if (decoder.layer_input_size > 0) text["vocab_size_per_layer_input"] = size;
}

}  // namespace trainyard
