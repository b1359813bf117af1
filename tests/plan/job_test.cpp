#include <QTest>
#include <set>

#include "job/job.h"
#include "model/families/families.h"
#include "model/parts/decoder_spec.h"
#include "model/source/base_weights.h"
#include "model/source/file_names.h"
#include "support/registry.h"
#include "support/scratch.h"
#include "system/hardware.h"
#include "weights/safetensors.h"

using namespace trainyard;
using testing::input_error_of;
using testing::Scratch;

namespace {

Decoder decoder_of(const QString& config) {
  return read_decoder(ModelConfig("config.json", Json::parse(config.toStdString())));
}

Recipe tiny_recipe(Scratch& scratch, const std::string& row, const std::string& preset = "tiny-llama") {
  Recipe recipe{.model = {.source = "preset:" + preset}, .data = {.train = {scratch.write("train.jsonl", row)}}};
  recipe.parallel.device = DeviceType::kCpu;
  return recipe;
}

Job job_of(const Recipe& recipe) { return prepare_job(recipe, ModelSource::open(recipe.model, {}), {}); }

QString error_for(const Recipe& recipe) {
  return input_error_of([&] { job_of(recipe); });
}

/// A model folder whose every tensor is filled with a byte of its own.
void write_weights(Scratch& scratch, const std::vector<StoredTensor>& tensors) {
  scratch.write("config.json", "{}");
  SafetensorsWriter file(scratch.path() / "model.safetensors", tensors);
  for (std::size_t i = 0; i < tensors.size(); ++i) file.write(std::vector(tensors[i].bytes(), std::byte(i)));
  file.finish();
}

constexpr const char* kMixtral = R"({"model_type": "mixtral", "hidden_size": 4, "intermediate_size": 3, "vocab_size": 5,
    "num_hidden_layers": 1, "num_attention_heads": 1, "num_key_value_heads": 1, "num_local_experts": 3})";
constexpr const char* kGptOss = R"({"model_type": "gpt_oss", "hidden_size": 32, "intermediate_size": 64,
    "vocab_size": 5, "num_hidden_layers": 1, "num_attention_heads": 1, "num_key_value_heads": 1,
    "num_local_experts": 4, "quantization_config": {"quant_method": "mxfp4"}})";

using StoredTensors = std::vector<StoredTensor>;

/// The model's tensors under their published names, and for gpt-oss as MXFP4.
StoredTensors published_tensors(const ModelSpec& spec) {
  StoredTensors tensors;
  for (const TensorSpec& tensor : spec.tensors) {
    if (tensor.adapter) continue;
    const std::vector<std::int64_t>& shape = tensor.shape;
    if (tensor.quantized) {
      tensors.push_back({tensor.name + "_blocks", "U8", {shape[0], shape[2], shape[1] / 32, 16}});
      tensors.push_back({tensor.name + "_scales", "U8", {shape[0], shape[2], shape[1] / 32}});
    } else {
      std::ranges::copy(FileNames(spec).published(tensor, "F32"), std::back_inserter(tensors));
    }
  }
  return tensors;
}

/// Returns the error for published weights after `change` to the tensor whose name ends in `suffix`.
QString error_with(const ModelSpec& spec, const std::string& suffix, const std::function<void(StoredTensor&)>& change) {
  StoredTensors tensors = published_tensors(spec);
  for (StoredTensor& tensor : tensors) {
    if (tensor.name.ends_with(suffix)) change(tensor);
  }
  Scratch scratch;
  write_weights(scratch, tensors);
  return input_error_of([&] { return BaseWeights({.weights = scratch.path(), .spec = spec}, {}); });
}

}  // namespace

class JobTest : public QObject {
  Q_OBJECT

 private slots:
  void refusesConfigsByField_data() {
    QTest::addColumn<QString>("config");
    QTest::addColumn<QString>("message");
    const auto llama = [](const char* fields) { return QString(R"({"model_type": "llama", %1})").arg(fields); };
    QTest::newRow("family") << R"({"model_type": "bert"})" << R"(config.json: model_type is "bert")";
    QTest::newRow("no family") << "{}" << "model_type is not set";
    QTest::newRow("no object") << "[]" << "Expected a JSON object";
    QTest::newRow("other head") << llama(R"("architectures": ["LlamaForSequenceClassification"])") << "architectures";
    QTest::newRow("quantised") << llama(R"("quantization_config": {})") << "quantization_config";
    QTest::newRow("activation") << llama(R"("hidden_act": "relu")") << "hidden_act";
    QTest::newRow("RoPE type") << llama(R"("rope_scaling": {"type": "spiral"})") << "spiral";
    QTest::newRow("RoPE by layer")
        << llama(R"("rope_parameters": {"full_attention": {}, "sliding_attention": {"rope_theta": 9}})")
        << "rope_parameters";
    QTest::newRow("partial RoPE") << llama(R"("partial_rotary_factor": 0.5)") << "partial_rotary_factor";
    QTest::newRow("size as text") << llama(R"("hidden_size": "64")") << "hidden_size";
    QTest::newRow("no heads") << llama(R"("num_attention_heads": 0)") << "num_attention_heads";
    QTest::newRow("uneven GQA groups") << llama(R"("num_key_value_heads": 5)") << "num_key_value_heads";
    QTest::newRow("scaling") << R"({"model_type": "gpt2", "scale_attn_weights": false})" << "scale_attn_weights";
  }

  void refusesConfigsByField() {
    QFETCH(QString, config);
    QFETCH(QString, message);
    VERIFY_CONTAINS(input_error_of([&] { decoder_of(config); }), message);
  }

  void everySpellingOfTheRopeSettingsAgrees() {
    const auto frequencies = [](const char* fields) {
      return decoder_of(QString(R"({"model_type": "llama", "head_dim": 4, %1})").arg(fields)).ropes[0].inv_freq;
    };
    const std::vector expected = {0.5F, 0.001F};
    QCOMPARE(frequencies(R"("rope_theta": 250000, "rope_scaling": {"type": "linear", "factor": 2})"), expected);
    QCOMPARE(frequencies(R"("rope_theta": 250000, "rope_scaling": {"rope_type": "linear", "factor": 2})"), expected);
    QCOMPARE(frequencies(R"("rope_parameters": {"rope_type": "linear", "factor": 2, "rope_theta": 250000})"), expected);
  }

  void countsGpt2sParameters() {
    std::int64_t parameters = 0;
    for (const TensorSpec& tensor : make_model_spec(decoder_of(R"({"model_type": "gpt2"})"), {}).tensors) {
      parameters += tensor.elements();
    }
    QCOMPARE(parameters, 124'439'808);
  }

  void loraTargetsAreTheEndsOfModuleNames() {
    const Decoder gpt2 = decoder_of(R"({"model_type": "gpt2"})");
    const auto adapters = [&](const std::string& target) {
      return make_model_spec(gpt2, LoraSettings{.targets = {target}}).adapters().size();
    };
    QCOMPARE(adapters("all-linear"), 48U);
    QCOMPARE(adapters("c_proj"), 24U);
    QCOMPARE(adapters("mlp.c_proj"), 12U);
    VERIFY_CONTAINS(input_error_of([&] { adapters("proj"); }), "[model.lora.targets]");
    QCOMPARE(adapters("lm_head"), 1U);
    VERIFY_CONTAINS(input_error_of([&] { adapters("ln_f"); }), "c_attn, c_fc, c_proj, lm_head, wpe, wte");
  }

  void weightsMustMatchTheConfig() {
    const ModelSpec spec = make_model_spec(decoder_of(R"({"model_type": "gpt2", "n_embd": 4, "n_head": 1,
        "n_layer": 1, "vocab_size": 5})"),
                                           {});
    std::vector<StoredTensor> complete;
    complete.reserve(spec.tensors.size());
    for (const TensorSpec& tensor : spec.tensors) complete.push_back({tensor.name, "F32", tensor.shape});
    const auto error_after = [&](const std::function<void(std::vector<StoredTensor>&)>& change) {
      Scratch scratch;
      std::vector<StoredTensor> tensors = complete;
      change(tensors);
      write_weights(scratch, tensors);
      return input_error_of([&] { return BaseWeights({.weights = scratch.path(), .spec = spec}, {}); });
    };
    QCOMPARE(error_after([](auto& tensors) { tensors[0].name = "wte.weight"; }), "");
    QCOMPARE(error_after([](auto& tensors) { tensors[0].name = "lm_head.weight"; }), "");
    VERIFY_CONTAINS(error_after([](auto& tensors) { tensors.pop_back(); }), "lack the tensor transformer.ln_f.bias");
    VERIFY_CONTAINS(error_after([](auto& tensors) { tensors[0].shape = {6, 4}; }),
                    "[6, 4], but config.json implies [5, 4]");
    VERIFY_CONTAINS(error_after([](auto& tensors) { tensors[0].dtype = "I8"; }), "is I8");
    VERIFY_CONTAINS(error_after([](auto& tensors) { tensors.push_back({"lm_head.weight", "F32", {5, 4}}); }),
                    "tie_word_embeddings");
  }

  void readsAnyRangeOfExpertsThatAreStoredApart() {
    const ModelSpec spec = make_model_spec(decoder_of(kMixtral), {});
    const StoredTensors tensors = published_tensors(spec);
    Scratch scratch;
    write_weights(scratch, tensors);
    std::vector<std::byte> expected;
    for (const char* matrix : {"0.w1", "0.w3", "1.w1", "1.w3", "2.w1", "2.w3"}) {
      const std::string name = std::string("model.layers.0.block_sparse_moe.experts.") + matrix + ".weight";
      expected.resize(expected.size() + 3 * 4 * sizeof(float),
                      std::byte(std::ranges::find(tensors, name, &StoredTensor::name) - tensors.begin()));
    }
    const BaseWeights base({.weights = scratch.path(), .spec = spec}, {});
    const auto stacked = std::ranges::find(spec.tensors, "model.layers.0.mlp.experts.gate_up_proj", &TensorSpec::name);
    for (std::size_t begin = 0; begin < expected.size(); begin += 7) {
      for (std::size_t count = 1; begin + count <= expected.size(); count += 31) {
        std::vector<std::byte> found(count);
        base.files().read(base.stored(stacked - spec.tensors.begin()).name, begin, found);
        QVERIFY(std::ranges::equal(found, std::span(expected).subspan(begin, count)));
      }
    }
  }

  void expertsMustMatchTheConfig() {
    const ModelSpec spec = make_model_spec(decoder_of(kMixtral), {});
    const auto rename = [](StoredTensor& tensor) { tensor.name += "_old"; };
    QCOMPARE(error_with(spec, "nothing", rename), "");
    VERIFY_CONTAINS(error_with(spec, "1.w3.weight", rename),
                    "experts.1.w3.weight, though config.json implies 3 experts");
    VERIFY_CONTAINS(error_with(spec, "w2.weight", rename),
                    "lack the tensor model.layers.0.block_sparse_moe.experts.0.w2");
    VERIFY_CONTAINS(error_with(spec, "2.w2.weight", [](auto& tensor) { tensor.shape = {3, 4}; }),
                    "2.w2.weight has the shape [3, 4], but config.json implies [4, 3]");
    VERIFY_CONTAINS(error_with(spec, "2.w2.weight", [](auto& tensor) { tensor.dtype = "F16"; }), "need one dtype");
    VERIFY_CONTAINS(error_with(spec, "w1.weight", [](auto& tensor) { tensor.dtype = "F8_E4M3"; }), "is F8_E4M3");
  }

  void mxfp4MustMatchTheConfig() {
    const ModelSpec spec = with_quantization(make_model_spec(decoder_of(kGptOss), LoraSettings{}), Quantization::kNone);
    const auto rename = [](StoredTensor& tensor) { tensor.name.resize(tensor.name.rfind('_')); };
    QCOMPARE(error_with(spec, "nothing", rename), "");
    VERIFY_CONTAINS(error_with(spec, "down_proj_blocks", rename), "Remove quantization_config");
    VERIFY_CONTAINS(error_with(spec, "down_proj_scales", rename),
                    "lack the tensor model.layers.0.mlp.experts.down_proj_scales");
    VERIFY_CONTAINS(error_with(spec, "_scales", [](auto& tensor) { tensor.dtype = "F32"; }), "stored as U8");
    VERIFY_CONTAINS(error_with(spec, "down_proj_blocks", [](auto& tensor) { tensor.shape = {4, 64, 1, 16}; }),
                    "[4, 64, 1, 16], but config.json implies [4, 32, 2, 16]");
  }

  void tiesTheHeadOfAVisionLanguageModelByItsOuterConfig() {
    const auto is_tied = [](const char* type, const Json& outer, const Json& inner) {
      const Json config = {
          {"model_type", type}, {"tie_word_embeddings", outer}, {"text_config", {{"tie_word_embeddings", inner}}}};
      return read_decoder(ModelConfig("config.json", config)).tied;
    };
    for (const char* type : {"gemma3", "gemma4", "qwen3_5", "qwen3_5_moe"}) {
      QVERIFY(is_tied(type, true, false));
      QVERIFY(!is_tied(type, false, true));
      QVERIFY(is_tied(type, nullptr, true));
      QCOMPARE(is_tied(type, nullptr, false), std::string_view(type).starts_with("gemma"));
    }
  }

  void theBalanceLossNeedsExperts() {
    const auto error_of = [](const char* source) {
      return input_error_of([&] { ModelSource::open({.source = source, .balance_loss = 0.01}, {}); });
    };
    QCOMPARE(error_of("preset:tiny-mixtral"), "");
    VERIFY_CONTAINS(error_of("preset:tiny-llama"), "[model.balance_loss]");
    VERIFY_CONTAINS(error_of("preset:alexnet"), "[model.balance_loss]");
  }

  void aPresetsVocabularySizesItsPerLayerEmbedding() {
    const ModelSource model = ModelSource::open({.source = "preset:tiny-gemma4"}, {});
    QCOMPARE(model.config.value("vocab_size", 0), 259);
    QCOMPARE(model.config.value("vocab_size_per_layer_input", 0), 259);
  }

  void refusesDataThatTheModelCannotTake() {
    Scratch scratch;
    VERIFY_CONTAINS(error_for(tiny_recipe(scratch, R"({"input_ids": [1, 259]})")), "[data.train]");

    Recipe recipe = tiny_recipe(scratch, Json({{"text", std::string(1100, 'a')}}).dump(), "tiny-gpt2");
    recipe.data.max_length = 1024;
    QCOMPARE(error_for(recipe), "");
    recipe.data.max_length = 2048;
    VERIFY_CONTAINS(error_for(recipe), "[data.max_length]");
  }

  void refusesARunOfNoSteps() {
    Scratch scratch;
    Recipe recipe = tiny_recipe(scratch, R"({"text": "One row."})");
    QCOMPARE(job_of(recipe).plan.steps, recipe.train.epochs);
    recipe.data.drop_last = true;
    recipe.train.batch_size = 2;
    VERIFY_CONTAINS(error_for(recipe), "[data.drop_last]");
  }

  void aRunsCopyOfTheModelGivesTheSameSamples() {
    Scratch scratch;
    Recipe recipe = tiny_recipe(scratch, R"({"prompt": "Two and two?", "completion": "Four."})");
    std::set<std::string> fingerprints;
    for (const char* chat_template : {"none", "chatml", "llama2", "alpaca"}) {
      recipe.model.chat_template = chat_template;
      const Job original = job_of(recipe);
      original.model.keep(scratch.path() / "kept");
      const Job kept = prepare_job(recipe, ModelSource::open_run_copy(recipe.model, scratch.path() / "kept"), {});
      QCOMPARE(kept.train.fingerprint(), original.train.fingerprint());
      QCOMPARE(kept.model.text().end_of_turn(), original.model.text().end_of_turn());
      fingerprints.insert(kept.train.fingerprint());
    }
    QCOMPARE(fingerprints.size(), 4U);
  }
};

TRAINYARD_TEST(JobTest)
#include "job_test.moc"
