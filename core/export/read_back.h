#pragma once

#include "export/export.h"
#include "export/format.h"

namespace trainyard {

/// Throws std::runtime_error, for a draft that is not what the checkpoint holds.
[[noreturn]] void reject_export(const std::string& problem);

/// Reads the folder back. It compares each tensor with the checkpoint's, and then the two models' logits on a short
/// sample, holding one layer at a time; an adapter without its base model has no logits. Throws std::runtime_error if
/// the folder does not load, or a weight is further off than its type's rounding explains.
ExportDifference check_export(const ExportJob& job, const Exporter& exporter, const fs::path& folder);

}  // namespace trainyard
