#pragma once

#include <span>

#include "export/format.h"
#include "weights/stored_tensor.h"

// The safetensors writing that the hf, peft and speech exports share.

namespace trainyard {

using ByteSink = std::function<void(std::span<const std::byte>)>;

/// Consecutive tensors of a file, and the function that produces their bytes.
struct FileEntry {
  std::vector<StoredTensor> stored;
  std::function<void(const ByteSink&)> write;

  [[nodiscard]] std::int64_t bytes() const;
};

/// Throws InputError for a dtype that only GGUF supports.
void require_safetensors_dtype(const Dtype& dtype);

/// Streams some of the contents' tensors into one file.
void write_safetensors(const fs::path& path, const ExportContents& contents, std::span<const ExportedTensor> tensors,
                       const ProgressSink& progress);

}  // namespace trainyard
