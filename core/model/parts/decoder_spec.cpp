#include "model/parts/decoder_spec.h"
#include "model/parts/lora_targets.h"
#include "model/parts/part.h"
#include "model/parts/spec_builder.h"

namespace trainyard {
namespace {

void add_embedding(SpecBuilder& builder) {
  const Decoder& decoder = builder.decoder();
  DecoderSpec& net = builder.net();
  const auto add_table = [&](const std::string& module, std::int64_t rows) {
    return builder.add_tensor(module + ".weight", {rows, decoder.hidden_size}, {Init::Kind::kNormal, decoder.init_std});
  };
  builder.begin_block(decoder.names.body + ".");
  net.embed_tokens = add_table(decoder.names.embed_tokens, decoder.vocab_size);
  net.tokens_adapter = builder.adapt_embedding(decoder.names.embed_tokens, net.embed_tokens);
  if (!decoder.names.embed_positions.empty()) {
    net.embed_positions = add_table(decoder.names.embed_positions, decoder.max_positions);
    net.positions_adapter = builder.adapt_embedding(decoder.names.embed_positions, *net.embed_positions);
  }
  if (decoder.layer_input_size > 0) net.layer_inputs = declare_layer_input_source(builder);
}

void add_layer(const DecoderLayer& layer, SpecBuilder& builder) {
  builder.begin_layer();
  builder.layer().branches = declare(layer.branches, builder);
  if (!layer.scalar.empty()) builder.layer().scalar = builder.add_tensor(layer.scalar, {1}, {.value = 1});
}

}  // namespace

ModelSpec make_model_spec(const Decoder& decoder, const std::optional<LoraSettings>& lora) {
  SpecBuilder builder(decoder, lora);
  add_embedding(builder);
  for (const DecoderLayer& layer : decoder.layers) add_layer(layer, builder);
  builder.begin_block(decoder.names.body + ".");
  builder.net().final_norm = *builder.add_norm(decoder.names.final_norm, decoder.hidden_size);
  builder.add_head();
  ModelSpec spec = std::move(builder).finish();
  if (lora) check_lora_modules(spec);
  return spec;
}

}  // namespace trainyard
