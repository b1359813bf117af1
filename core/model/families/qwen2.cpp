#include "model/families/families.h"
#include "model/families/parts.h"

namespace trainyard {

Decoder read_qwen2(const ModelConfig& given) {
  const ModelConfig config = given.with_defaults({{"vocab_size", 151936},
                                                  {"intermediate_size", 22016},
                                                  {"num_key_value_heads", 32},
                                                  {"max_position_embeddings", 32768}});
  config.require("mlp_bias", false);
  config.require("use_mrope", false);
  Decoder decoder = read_llama_like(config);
  decoder.attention_bias = true;
  read_qwen_sliding_windows(config, decoder);
  return decoder;
}

}  // namespace trainyard
