#pragma once

#include <span>

#include "export/format.h"

// The safetensors writing that the hf, peft and speech exports share.

namespace trainyard {

/// Throws InputError for a dtype that only GGUF supports.
void require_safetensors_dtype(const Dtype& dtype);

/// Streams some of the contents' tensors into one file.
void write_safetensors(const fs::path& path, const ExportContents& contents, std::span<const ExportedTensor> tensors,
                       const ProgressSink& progress);

}  // namespace trainyard
