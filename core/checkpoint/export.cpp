#include "checkpoint/export.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <set>

#include "base/error.h"
#include "checkpoint/tensor_files.h"
#include "checkpoint/weight_source.h"

namespace trainyard {
namespace {

struct ExportType {
  std::string_view flag;
  std::string_view stored;
  std::string_view in_config;
};

constexpr std::array kTypes = {ExportType{"fp32", "F32", "float32"}, ExportType{"bf16", "BF16", "bfloat16"},
                               ExportType{"fp16", "F16", "float16"}};

const ExportType& choose_type(const SavedModel& model, const ExportOptions& options) {
  // Adapters train in fp32 under any precision.
  const Precision trained = options.format == ExportFormat::kHf ? model.recipe.train.precision : Precision::kFp32;
  const std::string fallback = trained == Precision::kBf16 ? "bf16" : trained == Precision::kFp16 ? "fp16" : "fp32";
  const auto* type = std::ranges::find(kTypes, options.dtype.empty() ? fallback : options.dtype, &ExportType::flag);
  if (type == kTypes.end()) throw InputError(fmt::format("--dtype is {}. Use fp32, bf16 or fp16.", options.dtype));
  return *type;
}

class Exporter {
 public:
  Exporter(const SavedModel& model, const ExportOptions& options, const ProgressSink& progress)
      : model_(model),
        spec_(model.source.spec),
        options_(options),
        progress_(progress),
        type_(choose_type(model, options)),
        weights_(model.recipe, model.source, model.checkpoint, progress) {}

  void write_model(const fs::path& folder, const std::vector<AdapterSpec>& folded) const {
    const std::vector<std::vector<TensorId>> shards = shard_base_tensors();
    Json index = {{"metadata", {{"total_size", 0}}}, {"weight_map", Json::object()}};
    std::int64_t total_bytes = 0;
    for (std::size_t i = 0; i < shards.size(); ++i) {
      const std::string name = shards.size() == 1
                                   ? "model.safetensors"
                                   : fmt::format("model-{:05}-of-{:05}.safetensors", i + 1, shards.size());
      write_tensors(folder / name, shards[i], "", folded);
      for (const TensorId tensor : shards[i]) {
        index["weight_map"][spec_.tensors[tensor].name] = name;
        total_bytes += stored(tensor, "").bytes();
      }
    }
    index["metadata"]["total_size"] = total_bytes;
    if (shards.size() > 1) replace_file(folder / "model.safetensors.index.json", json_document(index));
    ModelSource exported = model_.source;
    // transformers 5 reads the first, and earlier versions the second.
    exported.config["dtype"] = type_.in_config;
    exported.config["torch_dtype"] = type_.in_config;
    if (exported.reads_text()) exported.generation_config = generation_config();
    exported.save(folder);
  }

  /// `final_folder` is where `folder` will be once it is whole.
  void write_adapter(const fs::path& folder, const fs::path& final_folder) const {
    std::string base = model_.recipe.model.source;
    if (is_preset(base)) {
      // A preset's weights exist nowhere else.
      fs::create_directory(folder / "base");
      write_model(folder / "base", {});
      base = final_folder / "base";
    }
    std::vector<TensorId> tensors;
    for (const AdapterSpec& adapter : spec_.adapters()) tensors.insert(tensors.end(), {adapter.a, adapter.b});
    write_tensors(folder / "adapter_model.safetensors", tensors, "base_model.model.", {});
    replace_file(folder / "adapter_config.json", json_document(adapter_config(base)));
    model_.source.text().save(folder);
  }

 private:
  [[nodiscard]] StoredTensor stored(TensorId tensor, const std::string& prefix) const {
    return {prefix + spec_.tensors[tensor].name, std::string(type_.stored), spec_.tensors[tensor].shape};
  }

  [[nodiscard]] std::vector<std::vector<TensorId>> shard_base_tensors() const {
    std::vector<std::vector<TensorId>> shards;
    std::int64_t filled = 0;
    for (TensorId tensor = 0; tensor < spec_.tensors.size(); ++tensor) {
      if (spec_.tensors[tensor].adapter) continue;
      const std::int64_t bytes = stored(tensor, "").bytes();
      if (shards.empty() || filled + bytes > options_.shard_bytes) {
        shards.emplace_back();
        filled = 0;
      }
      shards.back().push_back(tensor);
      filled += bytes;
    }
    return shards;
  }

  [[nodiscard]] Tensor fold(TensorId tensor, const std::vector<AdapterSpec>& adapters) const {
    Tensor values = weights_.whole(tensor);
    if (const auto adapter = std::ranges::find(adapters, tensor, &AdapterSpec::base); adapter != adapters.end()) {
      (spec_.decoder().transposed ? values.t() : values)
          .addmm_(weights_.whole(adapter->b), weights_.whole(adapter->a), 1, spec_.lora_scale());
    }
    return values;
  }

  void write_tensors(const fs::path& path, const std::vector<TensorId>& tensors, const std::string& prefix,
                     const std::vector<AdapterSpec>& folded) const {
    std::vector<StoredTensor> declared;
    Progress done{.task = "Writing " + path.filename().string(), .counts_bytes = true};
    for (const TensorId tensor : tensors) done.total += declared.emplace_back(stored(tensor, prefix)).bytes();

    SafetensorsWriter file(path, declared);
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      const Tensor values = fold(tensors[i], folded).to(stored_type(declared[i].dtype));
      if (!values.isfinite().all().item<bool>()) {
        throw InputError(fmt::format("{} has values that {} cannot hold.", declared[i].name, type_.flag));
      }
      write_elements(file, values);
      done.done += declared[i].bytes();
      if (progress_) progress_(done);
    }
    file.finish();
  }

  /// The base model's, stopping also where the template used in training ends a reply.
  [[nodiscard]] Json generation_config() const {
    Json config = model_.source.generation_config;
    Json stops = config.value("eos_token_id", Json());
    if (!stops.is_array()) stops = stops.is_null() ? Json::array() : Json::array({stops});
    for (const Token stop : model_.source.text().stop_tokens()) {
      if (std::ranges::count(stops, Json(stop)) == 0) stops.push_back(stop);
    }
    config["eos_token_id"] = stops;
    // Or transformers would rebuild these settings from config.json.
    config.erase("_from_model_config");
    return config;
  }

  [[nodiscard]] Json adapter_config(const std::string& base) const {
    const LoraSettings& lora = *spec_.lora;
    std::set<std::string> targets(lora.targets.begin(), lora.targets.end());
    if (targets.erase("all-linear") > 0) {
      for (const AdapterSpec& adapter : spec_.adapters()) {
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
            {"fan_in_fan_out", spec_.decoder().transposed},
            {"bias", "none"},
            {"inference_mode", true}};
  }

  const SavedModel& model_;
  const ModelSpec& spec_;
  const ExportOptions& options_;
  const ProgressSink& progress_;
  const ExportType& type_;
  WeightSource weights_;
};

}  // namespace

void export_model(const SavedModel& model, const ExportOptions& options, const ProgressSink& progress) {
  if (options.format == ExportFormat::kPeft && !model.source.spec.lora) {
    throw InputError("This run trained every weight, so it has no adapter. Use --format hf.");
  }
  fs::path folder = fs::weakly_canonical(fs::absolute(options.folder));
  if (!folder.has_filename()) folder = folder.parent_path();
  if (fs::exists(folder) && !(fs::is_directory(folder) && fs::is_empty(folder))) {
    throw FileError(folder, "This exists already. Name a new or an empty folder.");
  }

  const Exporter exporter(model, options, progress);
  const fs::path draft = folder.parent_path() / fmt::format(".{}.{}.partial", folder.filename().string(), getpid());
  if (std::error_code error; !fs::create_directories(draft, error) && error) {
    throw FileError(folder, fmt::format("Cannot make this folder: {}.", error.message()));
  }
  try {
    if (options.format == ExportFormat::kHf) {
      exporter.write_model(draft, model.source.spec.adapters());
    } else {
      exporter.write_adapter(draft, folder);
    }
    fs::rename(draft, folder);
  } catch (...) {
    std::error_code ignored;
    fs::remove_all(draft, ignored);
    throw;
  }
  sync_folder(folder.parent_path());
}

}  // namespace trainyard
