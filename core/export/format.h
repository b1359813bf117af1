#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/files.h"
#include "export/dtypes.h"
#include "plan/chunk_layout.h"
#include "saved_model/saved_model.h"

// The interface that each export format implements.

namespace trainyard {

/// A model whose tensors are read on demand, a range of rows at a time.
struct ModelWeights {
  ModelSpec spec;
  std::function<Tensor(TensorId, Range)> rows;  ///< Returns rows in fp32. The caller may modify them.

  [[nodiscard]] Tensor read(TensorId tensor) const { return rows(tensor, {0, spec.tensors[tensor].shape.front()}); }
  /// The row ranges to read at a time. Tables with a row per token and stacked experts are larger than many layers, so
  /// they are sliced, down to one expert. Other tensors are read in one piece.
  [[nodiscard]] std::vector<Range> pieces(TensorId tensor) const;
};

/// Whether the tensor has a row for each token: the embedding, the head, or the embedding of per-layer inputs.
bool is_token_table(const ModelSpec& spec, TensorId tensor);

struct ExportJob {
  const SavedModel& model;
  ModelWeights trained;  ///< With LoRA unmerged.
  const Dtype& dtype;
  std::int64_t shard_bytes = 0;
  fs::path target;  ///< The export's final path.
  const ProgressSink& progress;
  std::string base_name;  ///< The base model's name in an adapter's config. Empty: a name is derived.
};

struct ExportedTensor {
  TensorId tensor = 0;
  std::string name;  ///< In the file.
  const Dtype* dtype = nullptr;
};

/// A model, and the tensors of it that an export stores.
struct ExportContents {
  ModelWeights model;
  std::vector<ExportedTensor> tensors;

  [[nodiscard]] std::int64_t bytes(const ExportedTensor& exported) const {
    return exported.dtype->bytes(model.spec.tensors[exported.tensor].elements());
  }
  [[nodiscard]] std::int64_t bytes() const {
    std::int64_t total = 0;
    for (const ExportedTensor& exported : tensors) total += bytes(exported);
    return total;
  }
};

class Exporter {
 public:
  virtual ~Exporter() = default;

  [[nodiscard]] virtual const ExportContents& contents() const = 0;
  /// The size of all the tensors that write() stores.
  [[nodiscard]] virtual std::int64_t bytes() const { return contents().bytes(); }
  /// Warnings about how the format's readers will differ from the checkpoint.
  [[nodiscard]] virtual std::vector<std::string> notices() const = 0;
  virtual void write(const fs::path& folder) const = 0;
  /// Returns the model of contents(), with the exported tensors read from the files.
  [[nodiscard]] virtual ModelWeights reload(const fs::path& folder) const = 0;
};

// `job` must outlive the exporter. These throw InputError for a model that the format cannot store.
std::unique_ptr<Exporter> hf_exporter(const ExportJob& job);
std::unique_ptr<Exporter> peft_exporter(const ExportJob& job);
std::unique_ptr<Exporter> gguf_exporter(const ExportJob& job);

/// Ollama's file, written next to the GGUF file.
inline constexpr const char* kModelfile = "Modelfile";

}  // namespace trainyard
