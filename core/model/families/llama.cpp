#include "model/families/families.h"
#include "model/families/parts.h"

namespace trainyard {

Decoder read_llama(const ModelConfig& config) {
  Decoder decoder = read_llama_like(config);
  decoder.attention_bias = decoder.o_proj_bias = config.flag("attention_bias", false);
  decoder.mlp_bias = config.flag("mlp_bias", false);
  // transformers would ignore the window in training but apply it to the KV cache.
  if (config.size("sliding_window", decoder.max_positions) < decoder.max_positions) {
    config.refuse("sliding_window", "Llama has no sliding window. Remove the field, or set model_type to mistral.");
  }
  read_sliding_windows(config, 0, 0, decoder);
  return decoder;
}

}  // namespace trainyard
