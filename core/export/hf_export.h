#pragma once

#include <span>

#include "export/format.h"

namespace trainyard {

/// Throws InputError for a type that only GGUF has.
void require_safetensors_type(const NumberType& type);

/// Streams some of the contents' tensors into one file.
void write_safetensors(const fs::path& path, const ExportContents& contents, std::span<const ExportedTensor> tensors,
                       const ProgressSink& progress);

}  // namespace trainyard
