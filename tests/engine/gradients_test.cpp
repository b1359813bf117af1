// Checks the Executor's gradients against central finite differences of its loss. To cover a new model family or
// objective, add a row to gradient_cases().

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/randn.h>
#include <fmt/format.h>

#include <QTest>
#include <algorithm>
#include <cmath>
#include <map>

#include "checkpoint/weight_source.h"
#include "kernels/nf4.h"
#include "model/families/families.h"
#include "model/parts/decoder_spec.h"
#include "parallel/executor.h"
#include "recipe/recipe.h"
#include "support/registry.h"

using namespace trainyard;

namespace {

constexpr std::int64_t kVocabSize = 50;
/// The relative error allowed in a directional derivative. fp32 rounding accounts for about a quarter of it.
constexpr double kTolerance = 0.01;

struct GradientCase {
  std::string name;
  ModelSpec model;
};

ModelSpec decoder(const std::string& preset, const Json& overrides = Json::object(),
                  const std::optional<LoraSettings>& lora = std::nullopt) {
  Json config = preset_config(preset);
  config["vocab_size"] = kVocabSize;
  config.update(overrides);
  return make_model_spec(read_decoder(ModelConfig("config.json", config)), lora);
}

ModelSpec speech_model(FeatureSettings::Kind kind, const std::optional<LoraSettings>& lora) {
  const AudioEncoder encoder{.kind = kind,
                             .num_features = 20,
                             .hidden_size = 32,
                             .num_layers = 2,
                             .num_heads = 2,
                             .intermediate_size = 48,
                             .fsmn_kernel_size = 5,
                             .norm_eps = 1e-5};
  return with_audio(decoder("tiny-qwen2", {{"num_hidden_layers", 1}}, lora), encoder,
                    {.adapter_width = 40, .freeze = {}});
}

ModelSpec conv_net() {
  Json config = preset_config("alexnet");
  config["id2label"] = {{"0", "a"}, {"1", "b"}, {"2", "c"}};
  ConvNet net = read_alexnet(ModelConfig("config.json", config));
  for (ConvLayer& layer : net.layers) layer.channels /= 16;
  return make_model_spec(net);
}

std::vector<GradientCase> gradient_cases() {
  const Json none = Json::object();
  const Json untied = {{"tie_word_embeddings", false}};
  const Json qwen1 = {{"model_type", "qwen"}, {"architectures", Json::array({"QWenLMHeadModel"})}, {"kv_channels", 16}};
  const LoraSettings lora{.rank = 4, .alpha = 2};
  LoraSettings lora_everywhere = lora;
  lora_everywhere.dropout = 0.2;
  lora_everywhere.targets = {"all-linear", "embed_tokens", "lm_head"};
  lora_everywhere.train_modules = {"norm"};
  return {
      {"llama", decoder("tiny-llama")},
      {"llama, untied head", decoder("tiny-llama", untied)},
      {"llama, biases", decoder("tiny-llama", {{"attention_bias", true}, {"mlp_bias", true}})},
      {"mistral", decoder("tiny-mistral")},
      {"qwen", decoder("tiny-llama", qwen1)},
      {"qwen2", decoder("tiny-qwen2")},
      {"qwen3", decoder("tiny-qwen3")},
      {"gpt2", decoder("tiny-gpt2")},
      {"gpt2, dropout", decoder("tiny-gpt2", {{"embd_pdrop", 0.1}, {"resid_pdrop", 0.1}})},
      {"llama, LoRA", decoder("tiny-llama", none, lora)},
      {"llama, LoRA on embedding and head, dropout", decoder("tiny-llama", none, lora_everywhere)},
      {"qwen3, QLoRA", with_quantization(decoder("tiny-qwen3", untied, lora), Quantization::kNf4)},
      {"gpt2, LoRA", decoder("tiny-gpt2", none, lora)},
      {"qwen3.5, LoRA, dropout", decoder("tiny-qwen3.5", none, lora_everywhere)},
      {"gemma4, LoRA, dropout", decoder("tiny-gemma4", none, LoraSettings{.rank = 4, .alpha = 2, .dropout = 0.2})},
      {"whisper", speech_model(FeatureSettings::Kind::kWhisper, std::nullopt)},
      {"paraformer, LoRA", speech_model(FeatureSettings::Kind::kParaformer, lora)},
      {"alexnet", conv_net()},
  };
}

Tensor normal(at::IntArrayRef shape, RandomKey key) {
  return at::randn(shape, at::detail::createCPUGenerator(key.bits()));
}

void add_image(MicroBatch& batch, std::int64_t side, RandomKey key) {
  for (std::int64_t i = 0; i < side * side; ++i) batch.pixels.push_back(key.with(i).bits() % 256);
  batch.lengths.push_back(1);
  batch.loss_rows.push_back(std::ssize(batch.loss_rows));
  // Unbalanced classes, so that the images' gradients do not cancel.
  batch.targets.push_back(std::ssize(batch.targets) / 2);
  batch.loss_samples.push_back(std::ssize(batch.loss_samples));
}

/// The first tokens are a prompt, and carry no loss.
void add_text(MicroBatch& batch, std::int64_t length, RandomKey key) {
  constexpr std::int64_t kPromptLength = 4;
  const auto token = [&](std::int64_t position) {
    return static_cast<std::int64_t>(key.with(position).bits() % kVocabSize);
  };
  for (std::int64_t position = 0; position < length; ++position) {
    if (position >= kPromptLength) {
      batch.loss_rows.push_back(std::ssize(batch.ids));
      batch.targets.push_back(token(position + 1));
      batch.loss_samples.push_back(std::ssize(batch.lengths));
    }
    batch.ids.push_back(token(position));
    batch.positions.push_back(position);
  }
  batch.lengths.push_back(length);
}

void add_clip(MicroBatch& batch, std::int64_t rows, const AudioEncoder& encoder, RandomKey key) {
  const Tensor features = normal({rows * encoder.num_features}, key);
  batch.features.insert(batch.features.end(), features.data_ptr<float>(),
                        features.data_ptr<float>() + features.numel());
  batch.feature_rows.push_back(rows);
}

/// Three packed samples. One is longer than the presets' sliding window.
MicroBatch packed_samples(const ModelSpec& model, std::int64_t first_sample) {
  MicroBatch batch;
  for (const std::int64_t length : {7, 20, 9}) {
    const RandomKey key = RandomKey(1).with(batch.samples.emplace_back(first_sample++));
    if (const auto* net = std::get_if<ConvNetSpec>(&model.net)) {
      add_image(batch, net->layers.front().input_side, key);
    } else {
      add_text(batch, length, key);
    }
    if (model.audio() != nullptr) add_clip(batch, length / 2 + 2, model.audio()->encoder, key);
  }
  return batch;
}

Plan plan_for(const ModelSpec& model, bool recompute) {
  Recipe recipe;
  recipe.train.precision = Precision::kFp32;
  recipe.train.recompute = recompute;
  recipe.parallel = {.device = DeviceType::kCpu, .ranks = 1, .zero = 0};
  const Load sample{.rows = 20, .loss_rows = 16, .frames = 12};
  const Workload workload{.steps = 1, .first_steps = {std::vector(6, sample)}, .longest = sample};
  return make_plan(recipe, model, workload, {Backend::cpu(), std::int64_t{8} << 30});
}

/// The usual initial values plus noise. Without the noise, LoRA's B and the biases would be zero, the norms' weights
/// one and attention uniform, and each of those hides some wrong gradients.
Tensor noisy_weights(const TensorSpec& tensor) {
  const double fan_in = static_cast<double>(tensor.elements()) / static_cast<double>(tensor.shape.front());
  const double deviation = tensor.shape.size() == 1 ? 0.1 : 0.8 / std::sqrt(fan_in);
  const Tensor values = fresh_weights(tensor, 1, {0, tensor.elements()}) +
                        normal({tensor.elements()}, RandomKey(2).with(tensor.name)) * deviation;
  return tensor.quantized ? quantize_nf4(values).flatten() : values;
}

/// A model in one process, with one step of two micro-batches. The dropout masks are the same in every pass.
class GradientCheck {
 public:
  GradientCheck(const ModelSpec& model, bool recompute) : plan_(plan_for(model, recompute)) {
    for (const TensorSpec& tensor : model.tensors) weights_.push_back(noisy_weights(tensor));
    for (const std::int64_t first_sample : {0, 3}) {
      batches_.push_back(
          make_batch(packed_samples(model, first_sample), model, plan_.precision, at::kCPU, RandomKey(3)));
    }
  }

  [[nodiscard]] const Plan& plan() const { return plan_; }

  /// Runs the forward and backward passes. Returns the flat gradient of the summed loss for each trained tensor.
  std::map<TensorId, Tensor> gradients() {
    constexpr double kGradientScale = 0.25;
    load(weights_);
    loss_ = executor_.forward_backward(batches_, kGradientScale).loss;
    std::map<TensorId, Tensor> gradients;
    for (const Chunk* chunk : executor_.chunks().trained()) {
      for (const ChunkSlot& slot : chunk->spec.contents) {
        gradients[slot.tensor] = part_of(chunk->gradient, slot.range) / kGradientScale;
      }
    }
    return gradients;
  }

  /// Returns a line for each tensor whose gradient disagrees with finite differences.
  QStringList mismatches(const std::map<TensorId, Tensor>& gradients) {
    QStringList lines;
    for (const auto& [tensor, gradient] : gradients) {
      const double error = relative_error(tensor, gradient);
      if (error <= kTolerance) continue;
      lines << QString::fromStdString(fmt::format("{} is off by {:.2g}", plan_.model.tensors[tensor].name, error));
    }
    return lines;
  }

 private:
  void load(const Tensors& weights) {
    executor_.chunks().load([&](TensorId tensor, Range range) { return part_of(weights[tensor], range); });
  }

  double loss_after_moving(TensorId tensor, const Tensor& step) {
    Tensors moved = weights_;
    moved[tensor] = weights_[tensor] + step;
    load(moved);
    return executor_.evaluate(batches_).loss;
  }

  /// Compares directional derivatives. The direction's random part has unit variance in every element, so it sees an
  /// error that is orthogonal to the gradient. Its other part is along the gradient, which keeps the derivative at or
  /// above the gradient's norm and so well above rounding noise. A zero gradient gives NaN, which fails.
  double relative_error(TensorId tensor, const Tensor& gradient) {
    Tensor direction = normal(gradient.sizes(), RandomKey(4).with(plan_.model.tensors[tensor].name));
    direction = direction * direction.dot(gradient).sign() + gradient / gradient.norm();
    const auto derivative = direction.dot(gradient).item<double>();
    const auto error_at = [&](double loss_change) {
      const Tensor step = direction * (loss_change / derivative);
      const double measured = (loss_after_moving(tensor, step) - loss_after_moving(tensor, -step)) / 2;
      return std::abs(measured / loss_change - 1);
    };
    // A step may cross a kink of ReLU or max pooling. A shorter one then avoids the kink, but is noisier.
    const double error = error_at(1e-5 * loss_);
    return error <= kTolerance ? error : error_at(3e-6 * loss_);
  }

  Plan plan_;
  Mesh mesh_;
  Executor executor_{plan_, mesh_};
  Tensors weights_;
  std::vector<Batch> batches_;
  double loss_ = 0;
};

}  // namespace

class GradientsTest : public QObject {
  Q_OBJECT

 private Q_SLOTS:
  void gradientsMatchFiniteDifferences_data() {
    QTest::addColumn<ModelSpec>("model");
    QTest::addColumn<bool>("recompute");
    for (const GradientCase& each : gradient_cases()) {
      QTest::addRow("%s", each.name.c_str()) << each.model << false;
      QTest::addRow("%s, recomputed", each.name.c_str()) << each.model << true;
    }
  }

  void gradientsMatchFiniteDifferences() {
    QFETCH(const ModelSpec, model);
    QFETCH(const bool, recompute);
    GradientCheck check(model, recompute);
    QCOMPARE(check.plan().recomputed_layers() > 0, recompute);
    const std::map<TensorId, Tensor> gradients = check.gradients();
    QCOMPARE(std::ssize(gradients), std::ranges::count_if(model.tensors, &TensorSpec::trained));
    const QStringList mismatches = check.mismatches(gradients);
    QVERIFY2(mismatches.empty(), qPrintable(mismatches.join("; ")));
  }

  void wrongGradientsAreCaughtAndNamed() {
    const ModelSpec model = decoder("tiny-llama");
    GradientCheck check(model, false);
    std::map<TensorId, Tensor> gradients = check.gradients();
    const TensorId wrong = std::get<DecoderSpec>(model.net).layers.front().linears.front().weights.front();
    const Tensor right = gradients.at(wrong);
    const Tensor half_missing = right.clone();
    half_missing.slice(0, right.numel() / 2).zero_();
    for (const Tensor& gradient : {right * 1.03, right * 0.97, -right, right * 0, half_missing}) {
      gradients[wrong] = gradient;
      const QStringList mismatches = check.mismatches(gradients);
      QCOMPARE(mismatches.size(), 1);
      QVERIFY2(mismatches[0].startsWith("model.layers.0.self_attn.q_proj.weight is off by"), qPrintable(mismatches[0]));
    }
  }
};

TRAINYARD_TEST(GradientsTest)
#include "gradients_test.moc"
