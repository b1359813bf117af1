#include <algorithm>
#include "model/families/fields.h"

namespace trainyard {
namespace {

Decoder read(const ModelConfig& given) {
  const ModelConfig config = given.with_defaults({{"vocab_size", 50304}, {"rms_norm_eps", 1e-5}});
  require_window_on_every_layer(config, 0);
  Decoder decoder = read_stem(config);
  AttentionPart attention = read_attention(config, decoder);
  attention.qkv_bias = attention.o_bias = config.flag("attention_bias", false);
  attention.qk_norm = QkNorm::kAllHeads;
  // The norms follow the parts.
  std::ranges::fill(decoder.layers,
                    DecoderLayer{{{.part = layer_part(attention), .post_norm = "post_attention_layernorm"},
                                  {.part = layer_part(read_mlp(config)), .post_norm = "post_feedforward_layernorm"}}});
  return decoder;
}

}  // namespace

Family olmo2_family() {
  return {.model_type = "olmo2",
          .architectures = {"Olmo2ForCausalLM", "Olmo2Model"},
          .read = read,
          .gguf = {.architecture = "olmo2", .head = GgufHead::kSeparate, .heads_fill_hidden_size = true},
          .presets = {
              {"tiny-olmo2",
               R"({"hidden_size": 64, "intermediate_size": 176, "num_hidden_layers": 2, "num_attention_heads": 4,
        "num_key_value_heads": 2, "max_position_embeddings": 1024, "tie_word_embeddings": true})"},
              {"olmo2-1b",
               R"({"vocab_size": 100352, "num_hidden_layers": 16, "hidden_size": 2048, "intermediate_size": 8192,
        "num_attention_heads": 16, "num_key_value_heads": 16, "max_position_embeddings": 4096, "rms_norm_eps": 1e-06,
        "rope_theta": 500000.0})"},
          }};
}

}  // namespace trainyard
