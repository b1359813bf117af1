#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "base/error.h"
#include "model/model_spec.h"

// Tensors have MooER's prefixes, and below those the names of transformers' Whisper and of FunASR's SANM.

namespace trainyard {
namespace {

bool is_frozen(const AudioSettings& settings, const char* part) {
  return std::ranges::count(settings.freeze, part) > 0;
}

class AudioBuilder {
 public:
  AudioBuilder(ModelSpec& model, const AudioEncoder& encoder, const AudioSettings& settings)
      : model_(model), encoder_(encoder), settings_(settings), audio_{.encoder = encoder, .stack = settings.stack} {}

  void build() && {
    blocks_.emplace_back();
    if (encoder_.is_whisper()) add_whisper_stem();
    for (std::int64_t layer = 0; layer < encoder_.layers; ++layer) {
      blocks_.emplace_back();
      audio_.layers.push_back(encoder_.is_whisper() ? add_whisper_layer(layer) : add_sanm_layer(layer));
    }
    blocks_.push_back(model_.blocks.front());
    audio_.final_norm = add_norm(encoder_.is_whisper() ? "layer_norm" : "after_norm", encoder_.width);
    part_ = ModelPart::kProjector;
    audio_.projector_in = add_linear("linear1", {settings_.adapter_width, settings_.stack * encoder_.width});
    audio_.projector_out = add_linear("linear2", {model_.decoder().width, settings_.adapter_width});

    blocks_.insert(blocks_.end(), model_.blocks.begin() + 1, model_.blocks.end());
    model_.blocks = std::move(blocks_);
    std::get<DecoderSpec>(model_.net).audio = std::move(audio_);
  }

 private:
  TensorId add(const std::string& name, std::vector<std::int64_t> shape, Init init) {
    const bool in_encoder = part_ == ModelPart::kEncoder;
    model_.tensors.push_back({.name = (in_encoder ? "encoder." : "encoder_projector.") + name,
                              .shape = std::move(shape),
                              .init = init,
                              .trained = !is_frozen(settings_, in_encoder ? "encoder" : "adapter"),
                              .bare_name = name,
                              .part = part_});
    blocks_.back().push_back({model_.tensors.size() - 1});
    return model_.tensors.size() - 1;
  }

  NormSpec add_norm(const std::string& module, std::int64_t width) {
    return {add(module + ".weight", {width}, {.value = 1}), add(module + ".bias", {width}, {})};
  }

  /// Drawn as PyTorch draws a linear layer or a convolution.
  LinearSpec add_linear(const std::string& module, const std::vector<std::int64_t>& shape, bool bias = true) {
    const double inputs = std::reduce(shape.begin() + 1, shape.end(), 1.0, std::multiplies());
    const Init init{Init::Kind::kUniform, 1 / std::sqrt(inputs)};
    LinearSpec linear{.weights = {add(module + ".weight", shape, init)}};
    if (bias) linear.biases = {add(module + ".bias", {shape.front()}, init)};
    return linear;
  }

  void add_whisper_stem() {
    const std::int64_t width = encoder_.width;
    audio_.convolutions = {add_linear("conv1", {width, encoder_.inputs, AudioEncoder::kWhisperTaps}),
                           add_linear("conv2", {width, width, AudioEncoder::kWhisperTaps})};
    audio_.positions = add("embed_positions.weight", {AudioEncoder::kWhisperFrames, width}, {Init::Kind::kNormal, 0.1});
    // They are sinusoids, and no weights.
    model_.tensors[*audio_.positions].trained = false;
  }

  EncoderLayerSpec add_whisper_layer(std::int64_t index) {
    const std::string layer = fmt::format("layers.{}.", index);
    const std::int64_t width = encoder_.width;
    return {add_norm(layer + "self_attn_layer_norm", width),
            {add_linear(layer + "self_attn.q_proj", {width, width}),
             add_linear(layer + "self_attn.k_proj", {width, width}, /*bias=*/false),
             add_linear(layer + "self_attn.v_proj", {width, width})},
            add_linear(layer + "self_attn.out_proj", {width, width}),
            std::nullopt,
            add_norm(layer + "final_layer_norm", width),
            add_linear(layer + "fc1", {encoder_.mlp_width, width}),
            add_linear(layer + "fc2", {width, encoder_.mlp_width})};
  }

  EncoderLayerSpec add_sanm_layer(std::int64_t index) {
    const std::string layer = index == 0 ? "encoders0.0." : fmt::format("encoders.{}.", index - 1);
    const std::int64_t width = encoder_.width;
    const std::int64_t inputs = index == 0 ? encoder_.inputs : width;
    return {
        add_norm(layer + "norm1", inputs),
        {add_linear(layer + "self_attn.linear_q_k_v", {3 * width, inputs})},
        add_linear(layer + "self_attn.linear_out", {width, width}),
        add_linear(layer + "self_attn.fsmn_block", {width, 1, encoder_.memory_taps}, /*bias=*/false).weights.front(),
        add_norm(layer + "norm2", width),
        add_linear(layer + "feed_forward.w_1", {encoder_.mlp_width, width}),
        add_linear(layer + "feed_forward.w_2", {width, encoder_.mlp_width})};
  }

  ModelSpec& model_;
  const AudioEncoder& encoder_;
  const AudioSettings& settings_;
  AudioSpec audio_;
  std::vector<BlockTensors> blocks_;
  ModelPart part_ = ModelPart::kEncoder;
};

}  // namespace

ModelSpec with_audio(ModelSpec model, const AudioEncoder& encoder, const AudioSettings& settings) {
  if (is_frozen(settings, "llm")) {
    if (model.lora && model.lora->adapter.empty()) {
      throw SettingError("model.audio.freeze",
                         "This would freeze the new LoRA too. Take llm off the list: with LoRA, "
                         "the model's own weights are frozen in any case.");
    }
    for (TensorSpec& tensor : model.tensors) tensor.trained = false;
  }
  AudioBuilder(model, encoder, settings).build();
  if (std::ranges::none_of(model.tensors, &TensorSpec::trained)) {
    throw SettingError("model.audio.freeze", "Nothing is left to train. Take a part off this list.");
  }
  return model;
}

}  // namespace trainyard
