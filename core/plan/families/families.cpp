#include "plan/families/families.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <string_view>

#include "base/error.h"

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
    Family{"gpt2", "GPT2LMHeadModel", "GPT2Model", read_gpt2},
};

struct Preset {
  std::string_view name;
  std::string_view config;
};

constexpr std::array kPresets = {
    Preset{"tiny-llama", R"({"model_type": "llama", "architectures": ["LlamaForCausalLM"], "hidden_size": 64,
        "intermediate_size": 176, "num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2,
        "max_position_embeddings": 1024, "tie_word_embeddings": true})"},
    Preset{"small-llama", R"({"model_type": "llama", "architectures": ["LlamaForCausalLM"], "hidden_size": 128,
        "intermediate_size": 352, "num_hidden_layers": 4, "num_attention_heads": 4, "num_key_value_heads": 2,
        "max_position_embeddings": 1024, "tie_word_embeddings": true})"},
    Preset{"tiny-gpt2", R"({"model_type": "gpt2", "architectures": ["GPT2LMHeadModel"], "n_embd": 64, "n_layer": 2,
        "n_head": 4, "n_positions": 1024, "embd_pdrop": 0.0, "resid_pdrop": 0.0, "attn_pdrop": 0.0})"},
    Preset{"alexnet", R"({"model_type": "alexnet", "image_size": 28, "num_channels": 1})"},
};

template <typename Table>
std::string names_in(const Table& table) {
  std::string names;
  for (const auto& row : table) names += fmt::format("{}{}", names.empty() ? "" : ", ", row.name);
  return names;
}

}  // namespace

Architecture read_architecture(const ModelConfig& config) {
  if (config.text("model_type", "") == "alexnet") return read_alexnet(config);
  return read_decoder(config);
}

Decoder read_decoder(const ModelConfig& config) {
  const auto* family = std::ranges::find(kFamilies, config.text("model_type", ""), &Family::name);
  if (family == kFamilies.end()) {
    config.refuse("model_type", fmt::format("Trainyard supports these: {}.", names_in(kFamilies)));
  }
  if (config.values().value("architectures", Json()) != Json::array({family->bare_architecture})) {
    config.require("architectures", Json::array({family->architecture}));
  }
  if (config.has("quantization_config")) {
    config.refuse("quantization_config", "Quantised models are not supported. Use the original weights.");
  }
  return family->read(config);
}

Json preset_config(const std::string& name) {
  const auto* preset = std::ranges::find(kPresets, name, &Preset::name);
  if (preset == kPresets.end()) {
    throw SettingError("model.source",
                       fmt::format("There is no preset '{}'. The presets are {}.", name, names_in(kPresets)));
  }
  return Json::parse(preset->config);
}

}  // namespace trainyard
