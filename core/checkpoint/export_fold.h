#pragma once

#include "checkpoint/export_formats.h"

namespace trainyard {

/// A model without LoRA that computes what the checkpoint does.
struct FoldedModel {
  ModelSource source;  ///< Its config matches its tensors.
  ModelWeights weights;
};

/// `job` must outlive the result.
FoldedModel fold_adapters(const ExportJob& job);

}  // namespace trainyard
