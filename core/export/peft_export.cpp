#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/error.h"
#include "checkpoint/adapter_weights.h"
#include "checkpoint/weight_source.h"
#include "export/hf_export.h"
#include "export/metadata.h"
#include "export/peft_targets.h"
#include "export/read_back.h"
#include "hub/hub_name.h"
#include "model/parts/decoder_spec.h"
#include "model/source/adapter_base.h"
#include "model/source/peft_names.h"
#include "model/source/resized_embeddings.h"
#include "model/source/text_config.h"

// Exports a LoRA adapter in peft's format.

namespace trainyard {
namespace {

constexpr const char* kAdapterFile = "adapter_model.safetensors";
constexpr const char* kBaseFolder = "base";

/// The base model's name in adapter_config.json.
struct BaseName {
  std::string name;
  Json revision;
  /// The name is only a path's last component, so peft is unlikely to find the model by it.
  bool is_folder_name = false;
};

/// Whether the base model is the copy that the run made of another run's.
bool keeps_own_base(const ModelSource& source) { return source.name == source.parent; }

BaseName name_base(const ExportJob& job) {
  if (!job.base_name.empty()) return {job.base_name};
  const ModelSource& source = job.model.source;
  // A speech export is loaded by Trainyard, which needs a path to the base model.
  const bool is_speech = !job.model.recipe.model.encoder.empty();
  if (is_preset(source.name)) {
    return {.name = is_speech ? fmt::format("./{}", kBaseFolder) : kBaseFolder, .is_folder_name = !is_speech};
  }
  for (const std::string& folder : {source.weights, source.name}) {
    if (const auto cached = HubName::of_snapshot(folder)) return {cached->repository, cached->revision};
  }
  if (!fs::path(source.name).is_absolute()) return {source.name.substr(0, source.name.find('@'))};
  const std::string& folder = keeps_own_base(source) ? source.weights : source.name;
  if (is_speech) return {path_from_export(folder, job.target)};
  return {.name = fs::path(folder).filename(), .is_folder_name = true};
}

bool adapts_experts(const ModelSpec& spec) {
  return std::ranges::any_of(spec.adapters(), [](const AdapterSpec& adapter) { return adapter.experts > 0; });
}

Json adapter_config(const ModelSource& source, const BaseName& base) {
  const ModelSpec& spec = source.spec;
  const LoraSettings& lora = *spec.lora;
  const auto integer_alpha = static_cast<std::int64_t>(lora.alpha);
  Json config = {
      {"peft_type", "LORA"},
      {"task_type", "CAUSAL_LM"},
      {"base_model_name_or_path", base.name},
      {"revision", base.revision},
      {"r", lora.rank},
      {"lora_alpha", static_cast<double>(integer_alpha) == lora.alpha ? Json(integer_alpha) : Json(lora.alpha)},
      // peft refuses dropout in an adapter that has target_parameters.
      {"lora_dropout", adapts_experts(spec) ? 0.0 : lora.dropout},
      {"use_rslora", lora.rslora},
      {"use_dora", lora.dora},
      {"fan_in_fan_out", spec.decoder().transposed},
      {"bias", "none"},
      {"inference_mode", true}};
  config.update(peft_targets(spec, is_multimodal(source)));
  return config;
}

Decoder base_decoder(const ModelSpec& spec) {
  Decoder decoder = spec.decoder();
  decoder.tied = decoder.tied || spec.unties_head();
  return decoder;
}

/// Returns the contents with each tensor as peft lays it out. `contents` must outlive the result.
ExportContents in_peft_layout(const ExportContents& contents) {
  ExportContents stored = contents;
  for (TensorSpec& tensor : stored.model.spec.tensors) tensor.shape = shape_in_peft(tensor);
  stored.model.rows = [&model = contents.model](TensorId tensor, Range rows) {
    const TensorSpec& wanted = model.spec.tensors[tensor];
    if (shape_in_peft(wanted) == wanted.shape) return model.rows(tensor, rows);
    return to_peft_layout(wanted, model.read(tensor)).slice(0, rows.begin, rows.end);
  };
  return stored;
}

/// What a user has to do differently when peft loads this kind of model.
std::vector<std::string> loading_notices(const ModelSource& source) {
  const ModelSpec& spec = source.spec;
  std::vector<std::string> notices;
  if (adapts_experts(spec) && spec.lora->dropout > 0) {
    notices.emplace_back(
        "The adapter's lora_dropout is 0, since peft has no dropout on experts. Outputs are the same.");
  }
  const auto is_on_mxfp4 = [&](const AdapterSpec& adapter) {
    return spec.tensors[adapter.base].block_format == BlockFormat::kMxfp4;
  };
  if (std::ranges::any_of(spec.adapters(), is_on_mxfp4)) {
    notices.emplace_back(
        "peft cannot adapt MXFP4 experts. Load the base model with quantization_config=Mxfp4Config(dequantize=True).");
  }
  if (is_multimodal(source)) {
    notices.emplace_back(
        "Load the base model with AutoModelForImageTextToText. This adapter has the module names of the full "
        "vision-language model.");
  }
  return notices;
}

class PeftExporter final : public Exporter {
 public:
  explicit PeftExporter(const ExportJob& job) : job_(job), base_(name_base(job)), contents_{.model = job.trained} {
    const ModelSpec& spec = job.trained.spec;
    if (!spec.lora) throw InputError("This model was not trained with LoRA, so it has no adapter. Use --format hf.");
    require_safetensors_dtype(job.dtype);
    const std::vector<std::string> names = names_in_peft(spec);
    for (TensorId tensor = 0; tensor < spec.tensors.size(); ++tensor) {
      if (!is_in_adapter(spec.tensors[tensor])) continue;
      contents_.tensors.push_back({tensor, names[tensor], &job.dtype});
    }
  }

  [[nodiscard]] const ExportContents& contents() const override { return contents_; }
  [[nodiscard]] std::vector<std::string> notices() const override {
    const ModelSpec& spec = contents_.model.spec;
    const auto& net = std::get<DecoderSpec>(spec.net);
    std::vector<std::string> notices = stop_notices(job_.model);
    std::ranges::move(loading_notices(job_.model.source), std::back_inserter(notices));
    if (spec.unties_head() && (net.tokens_adapter || net.head_adapter)) {
      notices.emplace_back(
          "The base model ties its head to its embedding, so merging this adapter in another tool may change both. "
          "--format hf merges it correctly.");
    }
    if (job_.model.source.tables) {
      notices.push_back(
          fmt::format("Call resize_token_embeddings({}) on the base model before peft loads this adapter.",
                      net.decoder.vocab_size));
    }
    if (const ModelSource& source = job_.model.source; keeps_own_base(source)) {
      notices.push_back(fmt::format(
          "The adapter's base model is the one that this run started from, in {}. --format hf merges the two.",
          source.weights));
    }
    if (base_.is_folder_name) {
      notices.push_back(
          fmt::format("The adapter names its base model {}, with no path. Load that model yourself and pass it to "
                      "PeftModel.from_pretrained, or export with --base-name.",
                      base_.name));
    }
    return notices;
  }

  void write(const fs::path& folder) const override {
    const ModelSource& source = job_.model.source;
    Json record = Json::object();
    if (!source.instead_of_template.empty()) record["template"] = source.instead_of_template;
    record["base_samples"] = source.base_samples;
    if (is_preset(source.name)) {
      write_base(folder / kBaseFolder);
      record["base_preset"] = preset_identity(source.name, job_.model.recipe.train.seed);
      record["base_samples"] = sample_weights(TensorReader::open_model(folder / kBaseFolder), source.spec);
    }
    write_safetensors(folder / kAdapterFile, in_peft_layout(contents_), contents_.tensors, job_.progress);
    replace_file(folder / "adapter_config.json", json_document(adapter_config(source, base_)));
    source.text().save(folder);
    complete_text_files(job_.model, folder);
    write_record(job_.model, folder, record);
  }

  [[nodiscard]] ModelWeights reload(const fs::path& folder) const override {
    // Loads the adapter as a training run would, so that its config is checked too.
    const auto adapter = std::make_shared<const AdapterWeights>(folder, ProgressSink());
    const Decoder decoder = base_decoder(contents_.model.spec);
    const auto values = [this, adapter](TensorId tensor, Range rows) {
      const TensorSpec& wanted = contents_.model.spec.tensors[tensor];
      if (!is_in_adapter(wanted)) return contents_.model.rows(tensor, rows);
      if (!adapter->has(wanted)) throw FileError(kAdapterFile, "The file lacks " + wanted.name + ".");
      std::vector<std::int64_t> shape = wanted.shape;
      const std::int64_t width = wanted.elements() / std::exchange(shape.front(), rows.size());
      return adapter->read(wanted, {rows.begin * width, rows.end * width}).to(at::kFloat).view(shape);
    };
    return {make_model_spec(decoder, adapter->adapter().settings({}, decoder)), values};
  }

 private:
  /// A speech run may have frozen LoRA weights, and the base model lacks resized embeddings.
  [[nodiscard]] bool is_in_adapter(const TensorSpec& tensor) const {
    const std::shared_ptr<const ResizedEmbeddings>& tables = job_.model.source.tables;
    return tensor.trained || tensor.adapter || (tables && tables->find(tensor.name) != nullptr);
  }

  /// A preset's weights exist nowhere else.
  void write_base(const fs::path& folder) const {
    SavedModel base{.recipe = job_.model.recipe, .source = job_.model.source};
    base.recipe.model.lora.reset();
    base.source.spec = make_model_spec(base_decoder(base.source.spec), std::nullopt);
    const WeightSource weights(base.recipe, base.source, std::nullopt);
    const ExportJob job{
        .model = base,
        .trained = {base.source.spec, [&](TensorId tensor, Range rows) { return weights.rows(tensor, rows); }},
        .dtype = job_.dtype,
        .shard_bytes = job_.shard_bytes,
        .target = job_.target / kBaseFolder,
        .progress = job_.progress};
    const std::unique_ptr<Exporter> exporter = hf_exporter(job);
    fs::create_directory(folder);
    exporter->write(folder);
    check_export(job, *exporter, folder);
  }

  const ExportJob& job_;
  BaseName base_;
  ExportContents contents_;
};

}  // namespace

std::unique_ptr<Exporter> peft_exporter(const ExportJob& job) { return std::make_unique<PeftExporter>(job); }

}  // namespace trainyard
