#include <algorithm>
#include <set>

#include "base/error.h"
#include "checkpoint/export_check.h"
#include "checkpoint/export_hf.h"
#include "checkpoint/tensor_files.h"
#include "checkpoint/weight_source.h"

namespace trainyard {
namespace {

constexpr const char* kAdapterFile = "adapter_model.safetensors";
constexpr const char* kBaseFolder = "base";

Json adapter_config(const ModelSpec& spec, const std::string& base) {
  const LoraSettings& lora = *spec.lora;
  std::set<std::string> targets(lora.targets.begin(), lora.targets.end());
  if (targets.erase("all-linear") > 0) {
    for (const AdapterSpec& adapter : spec.adapters()) {
      targets.insert(adapter.module.substr(adapter.module.rfind('.') + 1));
    }
  }
  const auto whole_alpha = static_cast<std::int64_t>(lora.alpha);
  return {{"peft_type", "LORA"},
          {"task_type", "CAUSAL_LM"},
          {"base_model_name_or_path", base},
          {"r", lora.rank},
          {"lora_alpha", static_cast<double>(whole_alpha) == lora.alpha ? Json(whole_alpha) : Json(lora.alpha)},
          {"lora_dropout", lora.dropout},
          {"target_modules", targets},
          {"use_rslora", lora.rslora},
          {"modules_to_save", lora.train_modules.empty() ? Json() : Json(lora.train_modules)},
          {"fan_in_fan_out", spec.decoder().transposed},
          {"bias", "none"},
          {"inference_mode", true}};
}

Decoder base_decoder(const ModelSpec& spec) {
  Decoder decoder = spec.decoder();
  decoder.tied = decoder.tied || spec.unties_head();
  return decoder;
}

/// A speech run may leave its LoRA frozen.
bool is_in_adapter(const TensorSpec& tensor) { return tensor.trained || tensor.adapter; }

class PeftExporter final : public Exporter {
 public:
  explicit PeftExporter(const ExportJob& job) : job_(job), contents_{.model = job.trained} {
    const ModelSpec& spec = job.trained.spec;
    if (!spec.lora) throw InputError("This was not trained with LoRA, so it has no adapter. Use --format hf.");
    require_safetensors_type(job.type);
    for (TensorId tensor = 0; tensor < spec.tensors.size(); ++tensor) {
      if (!is_in_adapter(spec.tensors[tensor])) continue;
      contents_.tensors.push_back({tensor, "base_model.model." + spec.tensors[tensor].name, &job.type});
    }
  }

  [[nodiscard]] const ExportContents& contents() const override { return contents_; }
  [[nodiscard]] std::vector<std::string> notices() const override {
    const ModelSpec& spec = contents_.model.spec;
    const auto& net = std::get<DecoderSpec>(spec.net);
    if (!spec.unties_head() || !(net.tokens_adapter || net.head_adapter)) return {};
    return {
        "The base model ties its head to its embedding, so merging this adapter in another tool may change both. "
        "--format hf merges it rightly."};
  }

  void write(const fs::path& folder) const override {
    std::string base = job_.model.recipe.model.source;
    if (is_preset(base)) {
      write_base(folder / kBaseFolder);
      base = job_.target / kBaseFolder;
    }
    write_safetensors(folder / kAdapterFile, contents_, contents_.tensors, job_.progress);
    replace_file(folder / "adapter_config.json", json_document(adapter_config(contents_.model.spec, base)));
    job_.model.source.text().save(folder);
  }

  [[nodiscard]] ModelWeights reload(const fs::path& folder) const override {
    // As a run that starts from it would read it, so that its config is checked too.
    const auto adapter = std::make_shared<const PeftAdapter>(folder, ProgressSink());
    const Decoder decoder = base_decoder(contents_.model.spec);
    const auto values = [this, adapter](TensorId tensor) {
      const TensorSpec& wanted = contents_.model.spec.tensors[tensor];
      if (!is_in_adapter(wanted)) return contents_.model.values(tensor);
      const StoredTensor* stored = adapter->find(wanted.name);
      if (stored == nullptr) throw FileError(kAdapterFile, "It lacks " + wanted.name + ".");
      return read_elements(adapter->files(), *stored, {0, stored->elements()}).to(at::kFloat).view(stored->shape);
    };
    return {describe_tensors(decoder, adapter->settings({}, decoder)), values};
  }

 private:
  /// A preset's weights exist nowhere else.
  void write_base(const fs::path& folder) const {
    SavedModel base{.recipe = job_.model.recipe, .source = job_.model.source};
    base.recipe.model.lora.reset();
    base.source.spec = describe_tensors(base_decoder(base.source.spec), std::nullopt);
    const WeightSource weights(base.recipe, base.source, std::nullopt);
    const ExportJob job{.model = base,
                        .trained = {base.source.spec, [&](TensorId tensor) { return weights.whole(tensor); }},
                        .type = job_.type,
                        .shard_bytes = job_.shard_bytes,
                        .target = job_.target / kBaseFolder,
                        .progress = job_.progress};
    const std::unique_ptr<Exporter> exporter = hf_exporter(job);
    fs::create_directory(folder);
    exporter->write(folder);
    check_export(job, *exporter, folder);
  }

  const ExportJob& job_;
  ExportContents contents_;
};

}  // namespace

std::unique_ptr<Exporter> peft_exporter(const ExportJob& job) { return std::make_unique<PeftExporter>(job); }

}  // namespace trainyard
