#include "export/hf_export.h"

#include <fmt/format.h>

#include <algorithm>
#include "base/error.h"
#include "checkpoint/weight_source.h"
#include "export/kept_tensors.h"
#include "export/merge_lora.h"
#include "export/metadata.h"
#include "model/model_config.h"
#include "model/source/file_names.h"
#include "model/source/text_config.h"

namespace trainyard {
namespace {

/// An exported folder, loaded like any other model.
struct Reopened {
  explicit Reopened(const fs::path& folder) : model(SavedModel::of_source(folder, {})) {}

  SavedModel model;
  WeightSource weights{model.recipe, model.source, std::nullopt};
};

/// `stored` declares the tensor whole, or as its experts' matrices. `model` must outlive the result.
FileEntry entry_of(const ModelWeights& model, const ExportedTensor& exported, std::vector<StoredTensor> stored) {
  return {std::move(stored), [&model, exported](const ByteSink& sink) {
            for (const Range rows : model.pieces(exported.tensor)) {
              encode_tensor(exported.name, model.rows(exported.tensor, rows), *exported.dtype, sink);
            }
          }};
}

void write_entries(const fs::path& path, std::vector<FileEntry> entries, const ProgressSink& progress) {
  // With the widest dtypes first, every tensor is aligned for readers that mmap the file.
  std::ranges::stable_sort(entries, std::greater(),
                           [](const FileEntry& entry) { return *dtype_bytes(entry.stored.front().dtype); });
  std::vector<StoredTensor> declared;
  Progress done{.task = "Writing " + path.filename().string(), .counts_bytes = true};
  for (const FileEntry& entry : entries) {
    declared.insert(declared.end(), entry.stored.begin(), entry.stored.end());
    done.total += entry.bytes();
  }
  SafetensorsWriter file(path, declared);
  for (const FileEntry& entry : entries) {
    entry.write([&](std::span<const std::byte> bytes) {
      file.write(bytes);
      done.done += std::ssize(bytes);
      if (progress) progress(done);
    });
  }
  file.finish();
}

/// Makes the config describe the exported tensors.
void update_config(ModelSource& source, const Dtype& dtype) {
  const auto describe = [&](Json& fields) {
    // transformers 5 reads the first, and earlier versions the second.
    fields["dtype"] = fields["torch_dtype"] = dtype.in_config;
    fields.erase("quantization_config");
    scrub_local_paths(fields);
  };
  describe(source.config);
  if (!is_multimodal(source)) return;
  const Decoder& decoder = source.spec.decoder();
  // transformers' class for the whole model reads the outer flag, and that for the text model the inner one.
  source.config["tie_word_embeddings"] = decoder.tied;
  text_fields(source.config, decoder)["tie_word_embeddings"] = decoder.tied;
  describe(text_fields(source.config, decoder));
  for (Json& section : source.config) {
    if (section.is_object()) scrub_local_paths(section);
  }
}

class HfExporter final : public Exporter {
 public:
  HfExporter(const ExportJob& job, MergedModel merged)
      : job_(job), source_(std::move(merged.source)), contents_{.model = std::move(merged.weights)} {
    require_safetensors_dtype(job.dtype);
    if (is_multimodal(source_)) entries_ = kept_.emplace(job.model.source, job.progress).entries();
    // The kept tensors keep their names, so the text model needs the prefix that goes with them.
    const FileNames names = kept_ ? FileNames(source_.spec, kept_->files()) : FileNames(source_.spec);
    for (const TensorSpec& tensor : source_.spec.tensors) {
      const Dtype& dtype = tensor.keeps_fp32 ? find_dtype("fp32") : job.dtype;
      contents_.tensors.push_back({contents_.tensors.size(), tensor.name, &dtype});
      entries_.push_back(entry_of(contents_.model, contents_.tensors.back(),
                                  names.published(tensor, std::string(dtype.in_safetensors))));
    }
    update_config(source_, job.dtype);
  }

  [[nodiscard]] const ExportContents& contents() const override { return contents_; }

  [[nodiscard]] std::int64_t bytes() const override {
    std::int64_t total = 0;
    for (const FileEntry& entry : entries_) total += entry.bytes();
    return total;
  }

  [[nodiscard]] std::vector<std::string> notices() const override {
    std::vector<std::string> notices = stop_notices(job_.model);
    if (kept_) notices.push_back(kept_->notice());
    if (ModelConfig(source_.name, job_.model.source.config).has("quantization_config")) {
      notices.push_back(fmt::format("The base model's MXFP4 experts are stored as {}, so the export is larger than it.",
                                    job_.dtype.name));
    }
    return notices;
  }

  void write(const fs::path& folder) const override {
    const std::vector<std::vector<FileEntry>> shards = divide_into_shards();
    // Unlike Json, this is a map. A model may have 100,000 expert matrices.
    nlohmann::json index = {{"metadata", {{"total_size", bytes()}}}};
    for (std::size_t i = 0; i < shards.size(); ++i) {
      const std::string name =
          shards.size() == 1 ? kWeightsFile : fmt::format("model-{:05}-of-{:05}.safetensors", i + 1, shards.size());
      write_entries(folder / name, shards[i], job_.progress);
      for (const FileEntry& entry : shards[i]) {
        for (const StoredTensor& tensor : entry.stored) index["weight_map"][tensor.name] = name;
      }
    }
    if (shards.size() > 1) replace_file(folder / kWeightsIndexFile, index.dump(2) + "\n");
    if (kept_) kept_->copy_processor_files(folder);
    source_.save(folder);
    if (source_.has_tokenizer()) complete_text_files(job_.model, folder);
    write_record(job_.model, folder);
  }

  [[nodiscard]] ModelWeights reload(const fs::path& folder) const override {
    if (kept_) kept_->check(folder);
    const auto reopened = std::make_shared<const Reopened>(folder);
    return {reopened->model.source.spec,
            [reopened](TensorId tensor, Range rows) { return reopened->weights.rows(tensor, rows); }};
  }

 private:
  /// A tensor larger than the shard size gets its own shard. So do the matrices of a stacked tensor, together.
  [[nodiscard]] std::vector<std::vector<FileEntry>> divide_into_shards() const {
    std::vector<std::vector<FileEntry>> shards;
    std::int64_t filled = 0;
    for (const FileEntry& entry : entries_) {
      if (shards.empty() || filled + entry.bytes() > job_.shard_bytes) {
        shards.emplace_back();
        filled = 0;
      }
      shards.back().push_back(entry);
      filled += entry.bytes();
    }
    return shards;
  }

  const ExportJob& job_;
  ModelSource source_;
  ExportContents contents_;
  std::optional<KeptTensors> kept_;
  std::vector<FileEntry> entries_;
};

}  // namespace

std::int64_t FileEntry::bytes() const {
  std::int64_t total = 0;
  for (const StoredTensor& tensor : stored) total += tensor.bytes();
  return total;
}

void require_safetensors_dtype(const Dtype& dtype) {
  if (dtype.in_safetensors.empty()) {
    throw InputError(fmt::format("Only --format gguf can hold {}. Use that, or fp32, bf16 or fp16.", dtype.name));
  }
}

void write_safetensors(const fs::path& path, const ExportContents& contents, std::span<const ExportedTensor> tensors,
                       const ProgressSink& progress) {
  std::vector<FileEntry> entries;
  entries.reserve(tensors.size());
  for (const ExportedTensor& each : tensors) {
    const StoredTensor stored{each.name, std::string(each.dtype->in_safetensors),
                              contents.model.spec.tensors[each.tensor].shape};
    entries.push_back(entry_of(contents.model, each, {stored}));
  }
  write_entries(path, std::move(entries), progress);
}

std::unique_ptr<Exporter> hf_exporter(const ExportJob& job) {
  return std::make_unique<HfExporter>(job, for_transformers(merge_lora(job)));
}

}  // namespace trainyard
