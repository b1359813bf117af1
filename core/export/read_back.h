#pragma once

#include "export/export.h"
#include "export/format.h"

// Verifies an export by reading it back and comparing it with the checkpoint.

namespace trainyard {

/// Throws std::runtime_error for an export that differs from the checkpoint.
[[noreturn]] void reject_export(const std::string& problem);

/// Compares each exported tensor with the checkpoint's, and then the two models' logits on a short sample, loading one
/// layer at a time. An adapter without its base model skips the logits. Throws std::runtime_error if the folder does
/// not load, or a weight differs by more than its dtype's rounding.
ExportDifference check_export(const ExportJob& job, const Exporter& exporter, const fs::path& folder);

}  // namespace trainyard
