#include "export/hf_export.h"

#include <fmt/format.h>

#include "base/error.h"
#include "checkpoint/weight_source.h"
#include "export/merge_lora.h"
#include "export/metadata.h"

namespace trainyard {
namespace {

/// An exported folder, loaded like any other model.
struct Reopened {
  explicit Reopened(const fs::path& folder) : model(SavedModel::of_source(folder, {})) {}

  SavedModel model;
  WeightSource weights{model.recipe, model.source, std::nullopt};
};

class HfExporter final : public Exporter {
 public:
  HfExporter(const ExportJob& job, MergedModel merged)
      : job_(job), source_(std::move(merged.source)), contents_{.model = std::move(merged.weights)} {
    require_safetensors_dtype(job.dtype);
    for (const TensorSpec& tensor : source_.spec.tensors) {
      contents_.tensors.push_back({contents_.tensors.size(), tensor.name, &job.dtype});
    }
    // transformers 5 reads the first, and earlier versions the second.
    source_.config["dtype"] = source_.config["torch_dtype"] = job.dtype.in_config;
    scrub_local_paths(source_.config);
  }

  [[nodiscard]] const ExportContents& contents() const override { return contents_; }

  [[nodiscard]] std::vector<std::string> notices() const override { return stop_notices(job_.model); }

  void write(const fs::path& folder) const override {
    const std::vector<std::vector<ExportedTensor>> shards = divide_into_shards();
    Json index = {{"metadata", {{"total_size", contents_.bytes()}}}, {"weight_map", Json::object()}};
    for (std::size_t i = 0; i < shards.size(); ++i) {
      const std::string name =
          shards.size() == 1 ? kWeightsFile : fmt::format("model-{:05}-of-{:05}.safetensors", i + 1, shards.size());
      write_safetensors(folder / name, contents_, shards[i], job_.progress);
      for (const ExportedTensor& tensor : shards[i]) index["weight_map"][tensor.name] = name;
    }
    if (shards.size() > 1) replace_file(folder / kWeightsIndexFile, json_document(index));
    source_.save(folder);
    if (source_.has_tokenizer()) complete_text_files(job_.model, folder);
    write_record(job_.model, folder);
  }

  [[nodiscard]] ModelWeights reload(const fs::path& folder) const override {
    const auto reopened = std::make_shared<const Reopened>(folder);
    return {reopened->model.source.spec,
            [reopened](TensorId tensor, Range rows) { return reopened->weights.rows(tensor, rows); }};
  }

 private:
  /// A tensor larger than the shard size gets its own shard.
  [[nodiscard]] std::vector<std::vector<ExportedTensor>> divide_into_shards() const {
    std::vector<std::vector<ExportedTensor>> shards;
    std::int64_t filled = 0;
    for (const ExportedTensor& tensor : contents_.tensors) {
      if (shards.empty() || filled + contents_.bytes(tensor) > job_.shard_bytes) {
        shards.emplace_back();
        filled = 0;
      }
      shards.back().push_back(tensor);
      filled += contents_.bytes(tensor);
    }
    return shards;
  }

  const ExportJob& job_;
  ModelSource source_;
  ExportContents contents_;
};

}  // namespace

void require_safetensors_dtype(const Dtype& dtype) {
  if (dtype.in_safetensors.empty()) {
    throw InputError(fmt::format("Only --format gguf can hold {}. Use that, or fp32, bf16 or fp16.", dtype.name));
  }
}

void write_safetensors(const fs::path& path, const ExportContents& contents, std::span<const ExportedTensor> tensors,
                       const ProgressSink& progress) {
  std::vector<StoredTensor> declared;
  Progress done{.task = "Writing " + path.filename().string(), .counts_bytes = true};
  for (const ExportedTensor& each : tensors) {
    declared.push_back(
        {each.name, std::string(each.dtype->in_safetensors), contents.model.spec.tensors[each.tensor].shape});
    done.total += contents.bytes(each);
  }

  SafetensorsWriter file(path, declared);
  for (const ExportedTensor& each : tensors) {
    for (const Range rows : contents.model.pieces(each.tensor)) {
      encode_tensor(each.name, contents.model.rows(each.tensor, rows), *each.dtype,
                    [&](std::span<const std::byte> bytes) {
                      file.write(bytes);
                      done.done += std::ssize(bytes);
                      if (progress) progress(done);
                    });
    }
  }
  file.finish();
}

std::unique_ptr<Exporter> hf_exporter(const ExportJob& job) {
  return std::make_unique<HfExporter>(job, for_transformers(merge_lora(job)));
}

}  // namespace trainyard
