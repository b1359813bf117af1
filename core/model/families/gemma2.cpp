#include "model/families/fields.h"
#include "model/families/gemma_fields.h"

namespace trainyard {
namespace {

Decoder read(const ModelConfig& given) {
  const ModelConfig config = with_gemma_defaults(given.with_defaults({{"vocab_size", 256000},
                                                                      {"max_position_embeddings", 8192},
                                                                      {"final_logit_softcapping", 30},
                                                                      {"attn_logit_softcapping", 50}}));
  Decoder decoder = read_gemma_stem(config);
  AttentionPart attention = read_gemma_heads(config);
  attention.rope = read_rope(config, attention.head_dim, decoder);
  attention.softcap = config.number("attn_logit_softcapping", 0);
  const std::vector<std::int64_t> windows =
      read_windows(config, config.size("sliding_window", 0), [](std::int64_t layer) { return layer % 2 == 0; });
  for (std::size_t layer = 0; layer < decoder.layers.size(); ++layer) {
    attention.window = windows[layer];
    decoder.layers[layer] = gemma_layer(attention, read_gemma_mlp(config));
  }
  return decoder;
}

}  // namespace

Family gemma2_family() {
  return {.model_type = "gemma2",
          .architectures = {"Gemma2ForCausalLM", "Gemma2Model"},
          .read = read,
          .overflows_fp16 = true,
          .gguf = {.architecture = "gemma2",
                   .layers = GgufLayers::kPeriodicWindows,
                   .head = GgufHead::kTied,
                   .softcaps = GgufSoftcaps::kNeedsBoth,
                   .scores_by_hidden_size_at = 46},
          .presets = {
              {"tiny-gemma2",
               R"({"hidden_size": 64, "intermediate_size": 176, "num_hidden_layers": 2, "num_attention_heads": 4,
        "num_key_value_heads": 2, "max_position_embeddings": 1024, "tie_word_embeddings": true,
        "head_dim": 32, "sliding_window": 16, "query_pre_attn_scalar": 32})"},
              {"gemma2-2b",
               R"({"vocab_size": 256000, "num_hidden_layers": 26, "hidden_size": 2304, "intermediate_size": 9216,
        "num_attention_heads": 8, "num_key_value_heads": 4, "max_position_embeddings": 8192, "head_dim": 256})"},
          }};
}

}  // namespace trainyard
