#include "model/families/families.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <string_view>

namespace trainyard {
namespace {

struct Family {
  std::string_view name;
  std::string_view architecture;
  std::string_view bare_architecture;
  Decoder (*read)(const ModelConfig&);
};

constexpr std::array kFamilies = {
    Family{"llama", "LlamaForCausalLM", "LlamaModel", read_llama},
    Family{"mistral", "MistralForCausalLM", "MistralModel", read_mistral},
    Family{"qwen", "QWenLMHeadModel", "QWenModel", read_qwen},
    Family{"qwen2", "Qwen2ForCausalLM", "Qwen2Model", read_qwen2},
    Family{"qwen3", "Qwen3ForCausalLM", "Qwen3Model", read_qwen3},
    Family{"gpt2", "GPT2LMHeadModel", "GPT2Model", read_gpt2},
};

}  // namespace

Architecture read_architecture(const ModelConfig& config) {
  if (config.text("model_type", "") == "alexnet") return read_alexnet(config);
  return read_decoder(config);
}

Decoder read_decoder(const ModelConfig& config) {
  const auto* family = std::ranges::find(kFamilies, config.text("model_type", ""), &Family::name);
  if (family == kFamilies.end()) {
    std::vector<std::string_view> names(kFamilies.size());
    std::ranges::transform(kFamilies, names.begin(), &Family::name);
    config.refuse("model_type", fmt::format("Trainyard supports these: {}.", fmt::join(names, ", ")));
  }
  if (config.values().value("architectures", Json()) != Json::array({family->bare_architecture})) {
    config.require("architectures", Json::array({family->architecture}));
  }
  if (config.has("quantization_config")) {
    config.refuse("quantization_config", "Quantized models are not supported. Use the original weights.");
  }
  config.require("is_causal", true);
  config.require("per_layer_config", Json::object());
  return family->read(config);
}

}  // namespace trainyard
