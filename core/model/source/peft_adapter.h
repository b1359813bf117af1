#pragma once

#include <map>
#include <string>

#include "base/progress.h"
#include "model/model_config.h"
#include "model/source/base_weights.h"

namespace trainyard {

/// In an export: the checkpoint's step and, for an adapter, what identifies its base model.
inline constexpr const char* kExportRecordFile = "trainyard.json";

/// A LoRA adapter in peft's format, for training to start from. Every error is an InputError.
class PeftAdapter {
 public:
  /// `source` is a folder or a hub name. Throws for any unsupported option that would change the computation.
  PeftAdapter(const std::string& source, const ProgressSink& progress);

  /// Returns `given` with the adapter's rank, alpha, scaling, DoRA, targets and modules_to_save. Throws if a setting is
  /// neither the adapter's nor the default, or if the tensors do not fit the model.
  [[nodiscard]] LoraSettings settings(const LoraSettings& given, const Decoder& decoder) const;
  [[nodiscard]] double dropout() const { return config_.probability("lora_dropout", 0); }

  [[nodiscard]] const fs::path& folder() const { return folder_; }
  /// The base model's name in adapter_config.json. May be empty.
  [[nodiscard]] std::string base_name() const { return config_.text("base_model_name_or_path", ""); }
  [[nodiscard]] std::string base_revision() const { return config_.text("revision", "main"); }
  /// Its kExportRecordFile, which is empty unless Trainyard exported it.
  [[nodiscard]] ModelConfig record() const;

  /// peft may save an embedding that it did not train, and loads it over the base model's. Throws unless the two are
  /// equal in the rows that both have.
  void check_frozen_copies(const ModelSpec& spec, const BaseWeights& base) const;

  [[nodiscard]] const TensorReader& files() const { return files_; }
  /// Looks a tensor up by its name in the model. Null if the adapter lacks it.
  [[nodiscard]] const StoredTensor* find(const std::string& name) const;

 private:
  void stack_down_projections();
  [[nodiscard]] std::vector<std::string> targets(const Decoder& decoder) const;
  [[nodiscard]] std::vector<std::string> saved_modules(const Decoder& decoder) const;
  [[nodiscard]] bool is_untrained(const std::string& name) const;
  void check_fit(const ModelSpec& spec) const;

  fs::path folder_;
  ModelConfig config_;
  TensorReader files_;
  std::map<std::string, std::string> stored_names_;  ///< By name_in_text_model().
};

/// Updates a recipe's LoRA settings with what a run of that recipe took from its adapter or added for untrained tokens.
void adopt_resolved_lora(LoraSettings& requested, const LoraSettings& resolved);

}  // namespace trainyard
