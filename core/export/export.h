#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "checkpoint/saved_model.h"

namespace trainyard {

enum class ExportFormat : std::uint8_t {
  kHf,     ///< A whole Hugging Face model folder, with LoRA folded in.
  kPeft,   ///< The adapter alone.
  kGguf,   ///< A whole model for llama.cpp, and Ollama's Modelfile.
  kMooer,  ///< A speech model's adapter and LoRA, as MooER saves them.
};

struct ExportOptions {
  ExportFormat format = ExportFormat::kHf;
  std::filesystem::path target;  ///< A folder, or for GGUF also a file that names_gguf_file().
  std::string dtype;             ///< As number_type() takes it. Empty: the type that the tensors were trained in.
  std::int64_t shard_bytes = 5'000'000'000;
  std::string base_name;  ///< What an adapter's config calls its base model. Empty: its hub name, or its folder's.
};

/// Between a checkpoint and its export as that was read back.
struct ExportDifference {
  std::int64_t tensors = 0;
  double largest_in_weights = 0;
  std::string worst_tensor;      ///< Empty if all are equal.
  double largest_in_logits = 0;  ///< On a short sample, with the checkpoint's LoRA left unfolded.
  std::int64_t positions = 0;    ///< Of that sample. 0 for an adapter whose base model is not at hand.
  std::int64_t same_choices = 0;
};

struct ExportReport {
  std::filesystem::path path;
  std::vector<std::filesystem::path> files;
  std::string dtype;
  std::optional<std::int64_t> step;  ///< Of a run's checkpoint.
  std::int64_t bytes = 0;
  ExportDifference difference;
  std::vector<std::string> notices;
};

bool names_gguf_file(const std::filesystem::path& target);

/// Streams a piece at a time into a draft, reads that back, and only then moves it to the target. Throws InputError
/// rather than replace anything, and std::runtime_error if the draft differs by more than rounding explains.
ExportReport export_model(const SavedModel& model, const ExportOptions& options, const ProgressSink& progress);

}  // namespace trainyard
