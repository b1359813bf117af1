#include "model/families/families.h"
#include <fmt/format.h>
#include <algorithm>
#include "base/error.h"
#include "model/families/family.h"

namespace trainyard {
namespace {

/// Returns the family of a text model, or of the vision-language model around it.
const Family& find_family(const ModelConfig& config) {
  const std::string type = config.text("model_type", "");
  std::vector<std::string> types;
  for (const Family& family : all_families()) {
    for (const std::string& known : {family.model_type, family.multimodal.model_type}) {
      if (known.empty()) continue;
      if (known == type) return family;
      types.push_back(known);
    }
  }
  config.refuse("model_type", fmt::format("Trainyard supports these: {}.", fmt::join(types, ", ")));
}

bool is_multimodal(const ModelConfig& config) {
  return config.text("model_type", "") != find_family(config).model_type;
}

}  // namespace

const std::vector<Family>& all_families() {
  static const std::vector<Family> families = {
  // NOLINTNEXTLINE(cppcoreguidelines-macro-usage)
#define TRAINYARD_FAMILY(name) name##_family(),
#include "model/families/list.h"
#undef TRAINYARD_FAMILY
  };
  return families;
}

const Family& family_of(const Decoder& decoder) {
  return *std::ranges::find(all_families(), decoder.family, &Family::model_type);
}

ModelConfig text_config_of(const ModelConfig& config) {
  if (!is_multimodal(config)) return config;
  Json text = config.section("text_config").values();
  // The outer flag decides. Its default is the text model's, and Qwen3.5's text class also ties by the inner flag
  // alone.
  if (config.has("tie_word_embeddings")) {
    text["tie_word_embeddings"] = config.flag("tie_word_embeddings", false);
  } else if (!config.section("text_config").flag("tie_word_embeddings", false)) {
    text.erase("tie_word_embeddings");
  }
  if (config.has("quantization_config")) text["quantization_config"] = config.values()["quantization_config"];
  return {config.file(), std::move(text)};
}

Architecture read_architecture(const ModelConfig& config) {
  if (config.text("model_type", "") == "alexnet") return read_alexnet(config);
  return read_decoder(config);
}

Decoder read_decoder(const ModelConfig& config) {
  const Family& family = find_family(config);
  if (is_multimodal(config)) {
    config.require("architectures", Json::array({family.multimodal.architecture}));
  } else if (config.values().value("architectures", Json()) != Json::array({family.architectures.back()})) {
    config.require("architectures", Json::array({family.architectures.front()}));
  }
  const ModelConfig text = text_config_of(config);
  text.require("model_type", family.model_type);
  const bool is_mxfp4 = family.reads_mxfp4 && text.section("quantization_config").text("quant_method", "") == "mxfp4";
  if (text.has("quantization_config") && !is_mxfp4) {
    text.refuse("quantization_config", "Quantized models are not supported. Use the original weights.");
  }
  text.require("is_causal", true);
  if (!family.reads_per_layer_config) text.require("per_layer_config", Json::object());
  Decoder decoder = family.read(text);
  decoder.family = family.model_type;
  if (is_multimodal(config)) decoder.names.body = "model.language_model";
  return decoder;
}

Json preset_config(const std::string& name) {
  if (name == "alexnet") return {{"model_type", "alexnet"}, {"image_size", 28}, {"num_channels", 1}};
  std::vector<std::string> names;
  for (const Family& family : all_families()) {
    for (const ModelPreset& preset : family.presets) {
      names.push_back(preset.name);
      if (preset.name != name) continue;
      Json config = {{"model_type", family.model_type}, {"architectures", Json::array({family.architectures.front()})}};
      config.update(Json::parse(preset.config));
      return config;
    }
  }
  throw SettingError("model.source", fmt::format("There is no preset '{}'. The presets are {}, alexnet.", name,
                                                 fmt::join(names, ", ")));
}

}  // namespace trainyard
