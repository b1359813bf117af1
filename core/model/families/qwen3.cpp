#include "model/families/families.h"
#include "model/families/parts.h"

namespace trainyard {

Decoder read_qwen3(const ModelConfig& config) {
  Decoder decoder = read_qwen2(config.with_defaults({{"head_dim", 128}}));
  decoder.names.q_norm = "self_attn.q_norm";
  decoder.names.k_norm = "self_attn.k_norm";
  decoder.attention_bias = decoder.o_proj_bias = config.flag("attention_bias", false);
  return decoder;
}

}  // namespace trainyard
