#pragma once

#include <map>
#include <string>

#include "base/progress.h"
#include "model/model_config.h"
#include "model/source/base_weights.h"

namespace trainyard {

/// In an export: the step that it holds, and for an adapter what tells its base model from others.
inline constexpr const char* kExportRecordFile = "trainyard.json";

/// A LoRA adapter as peft saves one, to start from. Every fault is an InputError.
class PeftAdapter {
 public:
  /// `source` is a folder or a hub name. Refuses by name each option that would change the maths and is not honoured.
  PeftAdapter(const std::string& source, const ProgressSink& progress);

  /// `given` with the adapter's rank, alpha, scaling and targets, and its fully trained modules besides. Refuses a
  /// setting that is neither the adapter's nor left at its default, and tensors that do not fit the model.
  [[nodiscard]] LoraSettings settings(const LoraSettings& given, const Decoder& decoder) const;
  [[nodiscard]] double dropout() const { return config_.probability("lora_dropout", 0); }

  [[nodiscard]] const fs::path& folder() const { return folder_; }
  /// What its config calls the base model. May be empty.
  [[nodiscard]] std::string base_name() const { return config_.text("base_model_name_or_path", ""); }
  [[nodiscard]] std::string base_revision() const { return config_.text("revision", "main"); }
  /// Its kExportRecordFile, which is empty unless Trainyard exported it.
  [[nodiscard]] ModelConfig record() const;

  /// peft may save an embedding that it did not train, and would load it over the base model's. So they must be equal
  /// in the rows that both have.
  void check_frozen_copies(const ModelSpec& spec, const BaseWeights& base) const;

  [[nodiscard]] const TensorReader& files() const { return files_; }
  /// By the model's name for it. Null if the adapter has none.
  [[nodiscard]] const StoredTensor* find(const std::string& name) const;

 private:
  [[nodiscard]] std::vector<std::string> targets(const Decoder& decoder) const;
  void check_fit(const ModelSpec& spec) const;

  fs::path folder_;
  ModelConfig config_;
  TensorReader files_;
  std::map<std::string, std::string> stored_names_;
};

/// Gives `asked`, a recipe's settings, what a run of that recipe took from its adapter or added for untrained tokens.
void adopt_settled_lora(LoraSettings& asked, const LoraSettings& settled);

}  // namespace trainyard
