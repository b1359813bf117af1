#pragma once

#include "export/export.h"
#include "export/format.h"

namespace trainyard {

/// What a speech model's export has beside its language model, in fp32: the projector, and the encoder unless this is
/// an export of adapters and its own files still hold it.
class AudioExport {
 public:
  /// Throws InputError for a format that cannot hold the model. `model` must outlive it.
  AudioExport(const SavedModel& model, ModelWeights weights, ExportFormat format);

  [[nodiscard]] std::int64_t bytes() const { return contents_.bytes(); }
  [[nodiscard]] std::vector<std::string> notices() const;

  /// Reads them back too, as a run would start from them. Returns how many tensors there are.
  [[nodiscard]] std::int64_t write(const fs::path& folder, const fs::path& target, const ProgressSink& progress) const;

 private:
  const SavedModel& model_;
  ExportContents contents_;
  bool for_mooer_;
};

}  // namespace trainyard
