#include <cmath>

#include "model/families/families.h"

namespace trainyard {
namespace {

Activation read_activation(const ModelConfig& config) {
  const std::string name = config.text("activation_function", "gelu_new");
  if (name == "gelu_new" || name == "gelu_pytorch_tanh") return Activation::kGeluTanh;
  if (name == "gelu") return Activation::kGelu;
  config.refuse("activation_function", "Trainyard supports gelu_new, gelu_pytorch_tanh and gelu.");
}

}  // namespace

Decoder read_gpt2(const ModelConfig& config) {
  config.require("scale_attn_weights", true);
  config.require("scale_attn_by_inverse_layer_idx", false);
  config.require("add_cross_attention", false);

  Decoder decoder;
  decoder.names = {.body = "transformer",
                   .embed_tokens = "wte",
                   .embed_positions = "wpe",
                   .layers = "h",
                   .attn_norm = "ln_1",
                   .qkv_proj = {"attn.c_attn"},
                   .o_proj = "attn.c_proj",
                   .mlp_norm = "ln_2",
                   .up_proj = {"mlp.c_fc"},
                   .down_proj = "mlp.c_proj",
                   .final_norm = "ln_f"};
  decoder.vocab_size = config.size("vocab_size", 50257);
  decoder.hidden_size = config.size("n_embd", 768);
  decoder.num_layers = config.size("n_layer", 12);
  decoder.num_heads = decoder.num_kv_heads = config.size("n_head", 12);
  if (decoder.hidden_size % decoder.num_heads != 0) config.refuse("n_head", "It must divide n_embd.");
  decoder.head_dim = decoder.hidden_size / decoder.num_heads;
  decoder.intermediate_size = config.size("n_inner", 4 * decoder.hidden_size);
  decoder.max_positions = config.size("n_positions", 1024);

  decoder.norm = NormKind::kLayer;
  decoder.norm_eps = config.number("layer_norm_epsilon", 1e-5);
  decoder.activation = read_activation(config);
  decoder.attention_bias = decoder.o_proj_bias = decoder.mlp_bias = decoder.transposed = true;
  decoder.tied = config.flag("tie_word_embeddings", true);

  decoder.embedding_dropout = config.probability("embd_pdrop", 0.1);
  decoder.residual_dropout = config.probability("resid_pdrop", 0.1);
  decoder.attention_dropout = config.probability("attn_pdrop", 0.1);
  decoder.init_std = config.number("initializer_range", 0.02);
  decoder.residual_init_std = decoder.init_std / std::sqrt(2 * static_cast<double>(decoder.num_layers));
  return decoder;
}

}  // namespace trainyard
