#include <cmath>
#include "model/families/fields.h"

namespace trainyard {
namespace {

Activation read_activation(const ModelConfig& config) {
  const std::string name = config.text("activation_function", "gelu_new");
  if (name == "gelu_new" || name == "gelu_pytorch_tanh") return Activation::kGeluTanh;
  if (name == "gelu") return Activation::kGelu;
  config.refuse("activation_function", "Trainyard supports gelu_new, gelu_pytorch_tanh and gelu.");
}

DecoderLayer read_layer(const ModelConfig& config, std::int64_t hidden_size) {
  const std::int64_t heads = config.size("n_head", 12);
  if (hidden_size % heads != 0) config.refuse("n_head", "It must divide n_embd.");
  const AttentionPart attention{.qkv_proj = {"attn.c_attn"},
                                .o_proj = "attn.c_proj",
                                .num_heads = heads,
                                .num_kv_heads = heads,
                                .head_dim = hidden_size / heads,
                                .qkv_bias = true,
                                .o_bias = true};
  const MlpPart mlp{.up_proj = {"mlp.c_fc"},
                    .down_proj = "mlp.c_proj",
                    .intermediate_size = config.size("n_inner", 4 * hidden_size),
                    .activation = read_activation(config),
                    .bias = true};
  return {{{"ln_1", layer_part(attention)}, {"ln_2", layer_part(mlp)}}};
}

Decoder read(const ModelConfig& config) {
  config.require("scale_attn_weights", true);
  config.require("scale_attn_by_inverse_layer_idx", false);
  config.require("add_cross_attention", false);

  Decoder decoder;
  decoder.names = {
      .body = "transformer", .embed_tokens = "wte", .embed_positions = "wpe", .layers = "h", .final_norm = "ln_f"};
  decoder.vocab_size = config.size("vocab_size", 50257);
  decoder.hidden_size = config.size("n_embd", 768);
  decoder.max_positions = config.size("n_positions", 1024);
  decoder.layers.assign(read_layer_count(config, "n_layer", 12), read_layer(config, decoder.hidden_size));

  decoder.norm = NormKind::kLayer;
  decoder.norm_eps = config.number("layer_norm_epsilon", 1e-5);
  decoder.transposed = true;
  decoder.tied = config.flag("tie_word_embeddings", true);

  decoder.embedding_dropout = config.probability("embd_pdrop", 0.1);
  decoder.residual_dropout = config.probability("resid_pdrop", 0.1);
  decoder.attention_dropout = config.probability("attn_pdrop", 0.1);
  decoder.init_std = config.number("initializer_range", 0.02);
  decoder.residual_init_std = decoder.init_std / std::sqrt(2 * static_cast<double>(decoder.layers.size()));
  return decoder;
}

}  // namespace

Family gpt2_family() {
  return {.model_type = "gpt2",
          .architectures = {"GPT2LMHeadModel", "GPT2Model"},
          .read = read,
          .gguf = {.architecture = "gpt2", .biases = GgufBiases::kAny},
          .presets = {
              {"tiny-gpt2",
               R"({"n_embd": 64, "n_layer": 2, "n_head": 4, "n_positions": 1024, "embd_pdrop": 0.0,
        "resid_pdrop": 0.0, "attn_pdrop": 0.0})"},
          }};
}

}  // namespace trainyard
