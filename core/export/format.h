#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/files.h"
#include "checkpoint/saved_model.h"
#include "export/dtypes.h"
#include "plan/chunk_layout.h"

// What the formats of an export have in common. Each has a file of its own.

namespace trainyard {

/// A model whose tensors are fetched a piece at a time.
struct ModelWeights {
  ModelSpec spec;
  std::function<Tensor(TensorId, Range)> rows;  ///< Of its first dimension, in fp32. The caller may change them.

  [[nodiscard]] Tensor whole(TensorId tensor) const { return rows(tensor, {0, spec.tensors[tensor].shape.front()}); }
  /// The rows to fetch together. The embedding and the head, which outweigh many layers, come in slices, and other
  /// tensors whole.
  [[nodiscard]] std::vector<Range> pieces(TensorId tensor) const;
};

struct ExportJob {
  const SavedModel& model;
  ModelWeights trained;  ///< With LoRA's tensors apart.
  const NumberType& type;
  std::int64_t shard_bytes = 0;
  fs::path target;  ///< Where the export will be once it is whole.
  const ProgressSink& progress;
  std::string base_name;  ///< What an adapter's config calls its base model. Empty: a name is derived.
};

struct ExportedTensor {
  TensorId tensor = 0;
  std::string name;  ///< In the file.
  const NumberType* type = nullptr;
};

/// A model, and those of its tensors that an export's files hold.
struct ExportContents {
  ModelWeights model;
  std::vector<ExportedTensor> tensors;

  [[nodiscard]] std::int64_t bytes(const ExportedTensor& exported) const {
    return exported.type->bytes(model.spec.tensors[exported.tensor].elements());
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
  /// Where the format's readers will not behave as the checkpoint does.
  [[nodiscard]] virtual std::vector<std::string> notices() const = 0;
  virtual void write(const fs::path& folder) const = 0;
  /// The model of contents(), with the exported tensors taken from the files.
  [[nodiscard]] virtual ModelWeights reload(const fs::path& folder) const = 0;
};

// `job` must outlive them. They throw InputError for a model that the format cannot hold.
std::unique_ptr<Exporter> hf_exporter(const ExportJob& job);
std::unique_ptr<Exporter> peft_exporter(const ExportJob& job);
std::unique_ptr<Exporter> gguf_exporter(const ExportJob& job);

/// What a GGUF export has beside its GGUF file.
inline constexpr const char* kModelfile = "Modelfile";

}  // namespace trainyard
