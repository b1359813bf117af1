#pragma once

#include "export/format.h"

namespace trainyard {

/// A model without LoRA that computes what the checkpoint does.
struct FoldedModel {
  ModelSource source;  ///< Its config matches its tensors.
  ModelWeights weights;
};

/// `job` must outlive the result.
FoldedModel fold_adapters(const ExportJob& job);

/// transformers lacks first-generation Qwen, which becomes the Qwen 2 of the same maths. Other models stay as they are.
FoldedModel for_transformers(FoldedModel model);

}  // namespace trainyard
