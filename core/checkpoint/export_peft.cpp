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
          {"fan_in_fan_out", spec.decoder().transposed},
          {"bias", "none"},
          {"inference_mode", true}};
}

class PeftExporter final : public Exporter {
 public:
  explicit PeftExporter(const ExportJob& job) : job_(job), contents_{.model = job.trained} {
    const ModelSpec& spec = job.trained.spec;
    if (!spec.lora) throw InputError("This was not trained with LoRA, so it has no adapter. Use --format hf.");
    require_safetensors_type(job.type);
    for (TensorId tensor = 0; tensor < spec.tensors.size(); ++tensor) {
      if (!spec.tensors[tensor].trained) continue;
      contents_.tensors.push_back({tensor, "base_model.model." + spec.tensors[tensor].name, &job.type});
    }
  }

  [[nodiscard]] const ExportContents& contents() const override { return contents_; }
  [[nodiscard]] std::vector<std::string> notices() const override { return {}; }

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
    const auto file = std::make_shared<const SafetensorsReader>(std::vector{folder / kAdapterFile});
    const auto values = [this, file](TensorId tensor) {
      const auto exported = std::ranges::find(contents_.tensors, tensor, &ExportedTensor::tensor);
      if (exported == contents_.tensors.end()) return contents_.model.values(tensor);
      const StoredTensor* stored = file->find(exported->name);
      if (stored == nullptr) throw FileError(kAdapterFile, "It lacks " + exported->name + ".");
      return read_elements(*file, *stored, {0, stored->elements()}).to(at::kFloat).view(stored->shape);
    };
    return {contents_.model.spec, values};
  }

 private:
  /// A preset's weights exist nowhere else.
  void write_base(const fs::path& folder) const {
    SavedModel base{.recipe = job_.model.recipe, .source = job_.model.source};
    base.recipe.model.lora.reset();
    base.source.spec = describe_tensors(base.source.spec.decoder(), std::nullopt);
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
