#pragma once

#include "export/format.h"

// Merges LoRA adapters into the base weights, like peft's merge_and_unload().

namespace trainyard {

/// A model without LoRA that is equivalent to the checkpoint.
struct MergedModel {
  ModelSource source;  ///< Its config matches its tensors.
  ModelWeights weights;
};

/// `job` must outlive the result.
MergedModel merge_lora(const ExportJob& job);

/// Converts first-generation Qwen, which transformers lacks, to the equivalent Qwen 2. Other models are unchanged.
MergedModel for_transformers(MergedModel model);

}  // namespace trainyard
