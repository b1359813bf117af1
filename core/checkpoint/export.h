#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "checkpoint/saved_model.h"

namespace trainyard {

enum class ExportFormat : std::uint8_t {
  kHf,    ///< A whole Hugging Face model folder, with LoRA folded in.
  kPeft,  ///< The adapter alone.
};

struct ExportOptions {
  ExportFormat format = ExportFormat::kHf;
  std::filesystem::path folder;
  std::string dtype;  ///< fp32, bf16 or fp16. Empty: the type that the tensors were trained in.
  std::int64_t shard_bytes = 5'000'000'000;
};

/// Streams a tensor at a time into a folder that appears whole or not at all. Throws InputError rather than replace
/// anything.
void export_model(const SavedModel& model, const ExportOptions& options, const ProgressSink& progress);

}  // namespace trainyard
