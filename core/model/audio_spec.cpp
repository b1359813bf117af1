#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "base/error.h"
#include "model/model_spec.h"

// Adds an audio encoder and a projector to a decoder's ModelSpec. Tensor names use MooER's prefixes, followed by the
// names in transformers' Whisper or FunASR's SANM.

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
    for (std::int64_t layer = 0; layer < encoder_.num_layers; ++layer) {
      blocks_.emplace_back();
      audio_.layers.push_back(encoder_.is_whisper() ? add_whisper_layer(layer) : add_sanm_layer(layer));
    }
    blocks_.push_back(model_.blocks.front());
    audio_.final_norm = add_norm(encoder_.is_whisper() ? "layer_norm" : "after_norm", encoder_.hidden_size);
    part_ = ModelPart::kProjector;
    audio_.projector_in = add_linear("linear1", {settings_.adapter_width, settings_.stack * encoder_.hidden_size});
    audio_.projector_out = add_linear("linear2", {model_.decoder().hidden_size, settings_.adapter_width});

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

  NormSpec add_norm(const std::string& module, std::int64_t hidden_size) {
    return {add(module + ".weight", {hidden_size}, {.value = 1}), add(module + ".bias", {hidden_size}, {})};
  }

  /// Initialized like PyTorch's Linear and Conv1d.
  LinearSpec add_linear(const std::string& module, const std::vector<std::int64_t>& shape, bool bias = true) {
    const double fan_in = std::reduce(shape.begin() + 1, shape.end(), 1.0, std::multiplies());
    const Init init{Init::Kind::kUniform, 1 / std::sqrt(fan_in)};
    LinearSpec linear{.weights = {add(module + ".weight", shape, init)}};
    if (bias) linear.biases = {add(module + ".bias", {shape.front()}, init)};
    return linear;
  }

  void add_whisper_stem() {
    const std::int64_t hidden_size = encoder_.hidden_size;
    audio_.convolutions = {add_linear("conv1", {hidden_size, encoder_.num_features, AudioEncoder::kWhisperKernelSize}),
                           add_linear("conv2", {hidden_size, hidden_size, AudioEncoder::kWhisperKernelSize})};
    audio_.embed_positions =
        add("embed_positions.weight", {AudioEncoder::kWhisperFrames, hidden_size}, {Init::Kind::kNormal, 0.1});
    // The position embeddings are fixed sinusoids.
    model_.tensors[*audio_.embed_positions].trained = false;
  }

  EncoderLayerSpec add_whisper_layer(std::int64_t index) {
    const std::string layer = fmt::format("layers.{}.", index);
    const std::int64_t hidden_size = encoder_.hidden_size;
    return {add_norm(layer + "self_attn_layer_norm", hidden_size),
            {add_linear(layer + "self_attn.q_proj", {hidden_size, hidden_size}),
             add_linear(layer + "self_attn.k_proj", {hidden_size, hidden_size}, /*bias=*/false),
             add_linear(layer + "self_attn.v_proj", {hidden_size, hidden_size})},
            add_linear(layer + "self_attn.out_proj", {hidden_size, hidden_size}),
            std::nullopt,
            add_norm(layer + "final_layer_norm", hidden_size),
            add_linear(layer + "fc1", {encoder_.intermediate_size, hidden_size}),
            add_linear(layer + "fc2", {hidden_size, encoder_.intermediate_size})};
  }

  EncoderLayerSpec add_sanm_layer(std::int64_t index) {
    const std::string layer = index == 0 ? "encoders0.0." : fmt::format("encoders.{}.", index - 1);
    const std::int64_t hidden_size = encoder_.hidden_size;
    const std::int64_t inputs = index == 0 ? encoder_.num_features : hidden_size;
    return {add_norm(layer + "norm1", inputs),
            {add_linear(layer + "self_attn.linear_q_k_v", {3 * hidden_size, inputs})},
            add_linear(layer + "self_attn.linear_out", {hidden_size, hidden_size}),
            add_linear(layer + "self_attn.fsmn_block", {hidden_size, 1, encoder_.fsmn_kernel_size}, /*bias=*/false)
                .weights.front(),
            add_norm(layer + "norm2", hidden_size),
            add_linear(layer + "feed_forward.w_1", {encoder_.intermediate_size, hidden_size}),
            add_linear(layer + "feed_forward.w_2", {hidden_size, encoder_.intermediate_size})};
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
                         "Freezing llm would freeze the new LoRA adapter too. Remove llm from the list: LoRA already "
                         "freezes the base weights.");
    }
    for (TensorSpec& tensor : model.tensors) tensor.trained = false;
  }
  AudioBuilder(model, encoder, settings).build();
  if (std::ranges::none_of(model.tensors, &TensorSpec::trained)) {
    throw SettingError("model.audio.freeze", "Nothing is left to train. Remove a part from this list.");
  }
  return model;
}

}  // namespace trainyard
