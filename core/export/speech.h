#pragma once

#include "export/export.h"
#include "export/format.h"

namespace trainyard {

/// Exports a speech model's audio weights, in fp32: the projector and the encoder. An adapter-only export omits frozen
/// encoder tensors that the encoder's own files have.
class AudioExport {
 public:
  /// Throws InputError for a format that cannot hold the model. `model` must outlive it.
  AudioExport(const SavedModel& model, ModelWeights weights, ExportFormat format);

  [[nodiscard]] std::int64_t bytes() const { return contents_.bytes(); }
  [[nodiscard]] std::vector<std::string> notices() const;

  /// Writes the tensors and verifies them by reading them back. Returns their number.
  [[nodiscard]] std::int64_t write(const fs::path& folder, const fs::path& target, const ProgressSink& progress) const;

 private:
  const SavedModel& model_;
  ExportContents contents_;
  bool for_mooer_;
};

}  // namespace trainyard
