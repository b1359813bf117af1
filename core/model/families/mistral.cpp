#include "model/families/families.h"
#include "model/families/parts.h"

namespace trainyard {

Decoder read_mistral(const ModelConfig& given) {
  const ModelConfig config = given.with_defaults({{"intermediate_size", 14336},
                                                  {"num_key_value_heads", 8},
                                                  {"max_position_embeddings", 131072},
                                                  {"sliding_window", 4096}});
  config.require("attention_bias", false);
  config.require("mlp_bias", false);
  Decoder decoder = read_llama_like(config);
  read_sliding_windows(config, config.size("sliding_window", 0), 0, decoder);
  return decoder;
}

}  // namespace trainyard
