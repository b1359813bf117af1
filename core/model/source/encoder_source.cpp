#include "model/source/encoder_source.h"

#include <fmt/format.h>

#include <map>

#include "base/error.h"
#include "base/files.h"
#include "hub/model_folder.h"
#include "model/model_config.h"
#include "model/source/model_source.h"
#include "weights/tensor_reader.h"

namespace trainyard {
namespace {

constexpr const char* kKey = "model.encoder";
constexpr std::int64_t kParaformerFeatures = 560;
constexpr std::int64_t kParaformerHeads = 4;

Json encoder_preset(const std::string& name) {
  if (name == "preset:tiny-whisper") {
    return {{"model_type", "whisper"},
            {"d_model", 32},
            {"encoder_layers", 2},
            {"encoder_attention_heads", 2},
            {"encoder_ffn_dim", 64}};
  }
  if (name == "preset:tiny-paraformer") {
    return {{"model_type", "paraformer"}, {"output_size", 32}, {"num_blocks", 2}, {"linear_units", 64}};
  }
  throw SettingError(kKey, fmt::format("There is no {}. Use preset:tiny-whisper or preset:tiny-paraformer.", name));
}

/// Paraformer weights have no config, so one is derived from their shapes. The field names are FunASR's.
Json paraformer_config(const fs::path& file) {
  const TensorReader files({file});
  const auto find = [&](const std::string& name) {
    const StoredTensor* bare = files.find(name);
    return bare != nullptr ? bare : files.find("encoder." + name);
  };
  const StoredTensor* fsmn = find("encoders0.0.self_attn.fsmn_block.weight");
  const StoredTensor* mlp = find("encoders0.0.feed_forward.w_1.bias");
  if (fsmn == nullptr || mlp == nullptr || fsmn->shape.size() != 3) {
    throw SettingError(kKey, fmt::format("{} holds no Paraformer encoder. For Whisper, use a Hugging Face folder. "
                                         "HuBERT and w2v-BERT are not supported.",
                                         file.string()));
  }
  std::int64_t blocks = 1;
  while (find(fmt::format("encoders.{}.norm1.weight", blocks - 1)) != nullptr) ++blocks;
  return {{"model_type", "paraformer"},
          {"output_size", fsmn->shape.front()},
          {"kernel_size", fsmn->shape.back()},
          {"num_blocks", blocks},
          {"linear_units", mlp->elements()}};
}

AudioEncoder read_whisper(const ModelConfig& config) {
  config.require("activation_function", "gelu");
  config.require("max_source_positions", AudioEncoder::kWhisperFrames);
  const AudioEncoder encoder{.num_features = config.size("num_mel_bins", 80),
                             .hidden_size = config.size("d_model", 384),
                             .num_layers = config.size("encoder_layers", 4),
                             .num_heads = config.size("encoder_attention_heads", 6),
                             .intermediate_size = config.size("encoder_ffn_dim", 1536),
                             .norm_eps = 1e-5};
  if (encoder.num_features != 80 && encoder.num_features != 128) config.refuse("num_mel_bins", "Expected 80 or 128.");
  if (encoder.hidden_size % encoder.num_heads != 0)
    config.refuse("d_model", "It must be divisible by encoder_attention_heads.");
  return encoder;
}

AudioEncoder read_paraformer(const ModelConfig& config) {
  const AudioEncoder encoder{.kind = FeatureSettings::Kind::kParaformer,
                             .num_features = kParaformerFeatures,
                             .hidden_size = config.size("output_size", 512),
                             .num_layers = config.size("num_blocks", 50),
                             .num_heads = kParaformerHeads,
                             .intermediate_size = config.size("linear_units", 2048),
                             .fsmn_kernel_size = config.size("kernel_size", 11),
                             .norm_eps = 1e-12};
  if (encoder.hidden_size % encoder.num_heads != 0)
    config.refuse("output_size", "It must be divisible by 4, the number of heads.");
  return encoder;
}

AudioEncoder read_encoder(const ModelConfig& config) {
  const std::string type = config.text("model_type", "");
  if (type == "whisper") return read_whisper(config);
  if (type == "paraformer") return read_paraformer(config);
  const std::map<std::string, std::string> known = {{"hubert", "HuBERT"}, {"wav2vec2-bert", "w2v-BERT"}};
  throw SettingError(kKey, fmt::format("{} is a {} model, which is not supported as an encoder. Use Whisper or "
                                       "Paraformer.",
                                       config.file().string(), known.contains(type) ? known.at(type) : type));
}

Cmvn read_cmvn(const EncoderSource& source) {
  fs::path file = source.settings.cmvn;
  if (file.empty() && is_preset(source.name)) {
    return {std::vector<float>(kParaformerFeatures, -8), std::vector<float>(kParaformerFeatures, 0.1F)};
  }
  if (file.empty()) file = fs::path(source.name).parent_path() / "am.mvn";
  if (!fs::exists(file)) {
    throw SettingError("model.audio.cmvn",
                       fmt::format("Paraformer needs its CMVN file, and there is no {}.", file.string()));
  }
  Cmvn cmvn = Cmvn::read(file);
  if (cmvn.shift.size() != kParaformerFeatures || cmvn.scale.size() != kParaformerFeatures) {
    throw FileError(file, fmt::format("Expected {} shifts and as many scales.", kParaformerFeatures));
  }
  return cmvn;
}

void read_saved(EncoderSource& source, const fs::path& file) {
  const ModelConfig saved = ModelConfig::read(file);
  source.name = source.weights = model_named_in(file.parent_path(), saved.text("encoder", ""));
  // For a hub model this is one revision's snapshot, which stays in the cache after the repository is updated.
  if (const std::string weights = saved.text("encoder_weights", ""); fs::exists(weights)) source.weights = weights;
  if (const std::string adapter = saved.text("adapter", ""); source.settings.adapter.empty() && !adapter.empty()) {
    source.settings.adapter = file.parent_path() / adapter;
  }
  source.config = saved.section("config").values();
  source.encoder = read_encoder(ModelConfig(file, source.config));
  if (source.encoder.is_whisper()) return;
  const auto numbers = [&](const char* field) {
    const Json list = saved.values().value(field, Json());
    if (list.size() != kParaformerFeatures || !list.is_array() || !std::ranges::all_of(list, &Json::is_number)) {
      saved.refuse(field, fmt::format("Expected {} numbers.", kParaformerFeatures));
    }
    return list.get<std::vector<float>>();
  };
  source.cmvn = {numbers("cmvn_shift"), numbers("cmvn_scale")};
}

}  // namespace

EncoderSource EncoderSource::open(const ModelSettings& model, const ProgressSink& progress) {
  EncoderSource source{.name = model.encoder, .weights = model.encoder, .settings = model.audio};
  if (const fs::path saved = fs::path(model.encoder) / kSpeechFile; fs::exists(saved)) {
    read_saved(source, saved);
    return source;
  }
  if (is_preset(source.name)) {
    source.config = encoder_preset(source.name);
  } else if (fs::is_regular_file(source.name)) {
    source.config = paraformer_config(source.name);
  } else {
    source.config = read_json(find_model_folder(kKey, source.name, ModelFiles::kConfigs, progress) / "config.json");
  }
  source.encoder = read_encoder(ModelConfig(source.name, source.config));
  if (!source.encoder.is_whisper()) source.cmvn = read_cmvn(source);
  return source;
}

AudioSettings EncoderSource::saved_settings(const fs::path& folder) {
  const ModelConfig saved = ModelConfig::read(folder / kSpeechFile);
  const AudioSettings defaults;
  return {.prompt = saved.text("prompt", defaults.prompt),
          .stack = saved.size("stack", defaults.stack),
          .adapter_width = saved.size("adapter_width", defaults.adapter_width),
          .real_length = saved.flag("real_length", defaults.real_length),
          .normalize = saved.flag("normalize", defaults.normalize)};
}

FeatureSettings EncoderSource::features() const {
  FeatureSettings features{
      .kind = encoder.kind, .real_length = settings.real_length, .normalize = settings.normalize, .cmvn = cmvn};
  if (encoder.is_whisper()) features.mel_bins = encoder.num_features;
  return features;
}

void EncoderSource::save(const fs::path& folder) const {
  Json saved = {{"encoder", name},
                {"encoder_weights", weights},
                {"adapter", settings.adapter},
                {"prompt", settings.prompt},
                {"stack", settings.stack},
                {"adapter_width", settings.adapter_width},
                {"real_length", settings.real_length},
                {"normalize", settings.normalize},
                {"config", config}};
  if (!encoder.is_whisper()) saved.update({{"cmvn_shift", cmvn.shift}, {"cmvn_scale", cmvn.scale}});
  replace_file(folder / kSpeechFile, json_document(saved));
}

}  // namespace trainyard
