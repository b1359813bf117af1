#pragma once

#include "export/hf_export.h"
#include "model/source/base_weights.h"

// What an hf export copies from a vision-language checkpoint: the tensors that its text model does not use, such as the
// vision and audio towers, and the processor's files.

namespace trainyard {

/// A full fine-tune needs its base model for nothing else. Throws SettingError if that model is gone or has changed.
void require_kept_tensors(const SavedModel& model, const ProgressSink& progress);

class KeptTensors {
 public:
  KeptTensors(const ModelSource& source, const ProgressSink& progress) : base_(source, progress) {}

  [[nodiscard]] const TensorReader& files() const { return base_.files(); }
  /// This object must outlive the entries.
  [[nodiscard]] std::vector<FileEntry> entries() const;
  [[nodiscard]] std::string notice() const;
  void copy_processor_files(const fs::path& folder) const;
  /// Throws FileError unless the export in `folder` has each tensor byte for byte.
  void check(const fs::path& folder) const;

 private:
  BaseWeights base_;
};

}  // namespace trainyard
