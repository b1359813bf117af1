#include "model/parts/decoder_spec.h"
#include <fmt/format.h>
#include <algorithm>
#include <set>
#include "base/error.h"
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

/// Returns the last component of each module's name, for error messages.
std::set<std::string> module_choices(const ModelSpec& spec, bool matrices_only) {
  std::set<std::string> choices = {spec.decoder().names.head};
  for (const TensorSpec& tensor : spec.tensors) {
    if (tensor.adapter || (matrices_only && tensor.shape.size() != 2)) continue;
    const std::string module = tensor.name.substr(0, tensor.name.rfind('.'));
    choices.insert(module.substr(module.rfind('.') + 1));
  }
  return choices;
}

void check_train_modules(const ModelSpec& spec) {
  for (const std::string& module : spec.lora->train_modules) {
    const auto contains = [&](const TensorSpec& tensor) {
      return !tensor.adapter && module_contains(module, tensor.name.substr(0, tensor.name.rfind('.')));
    };
    if (std::ranges::any_of(spec.tensors, contains)) continue;
    throw SettingError("model.lora.train_modules", fmt::format("This model has no module '{}'. Use any of {}.", module,
                                                               fmt::join(module_choices(spec, false), ", ")));
  }
}

void check_lora_targets(const ModelSpec& spec) {
  const std::vector<AdapterSpec> adapters = spec.adapters();
  for (const std::string& target : spec.lora->targets) {
    const auto adapts = [&](const AdapterSpec& adapter) { return matches_target(target, adapter.module); };
    if (target == kAllLinear || std::ranges::any_of(adapters, adapts)) continue;
    const auto trains = [&](const TensorSpec& tensor) {
      return tensor.trained && matches_target(target + ".weight", tensor.name);
    };
    if (std::ranges::any_of(spec.tensors, trains)) {
      throw SettingError("model.lora.targets",
                         fmt::format("model.lora.train_modules trains all of '{}', so it cannot have an adapter too. "
                                     "List it in only one of the two settings.",
                                     target));
    }
    throw SettingError("model.lora.targets",
                       fmt::format("LoRA cannot adapt '{}' in this model. Use all-linear, or any of {}.", target,
                                   fmt::join(module_choices(spec, true), ", ")));
  }
  if (adapters.empty()) {
    throw SettingError("model.lora.targets", "No module is left to adapt. Name at least one, or use all-linear.");
  }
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
  if (lora) {
    check_train_modules(spec);
    check_lora_targets(spec);
  }
  return spec;
}

}  // namespace trainyard
