#pragma once

#include <map>
#include <memory>
#include <string>

#include "model/model_spec.h"
#include "weights/tensor_reader.h"

namespace trainyard {

class PeftAdapter;

/// The embedding and the head of an adapter whose vocabulary was resized, as when tokens are added. They take the place
/// of the base model's, whether they train or not.
class ResizedTables {
 public:
  /// Null if the adapter's vocabulary is the model's. Throws InputError if it lacks one of the two.
  static std::shared_ptr<const ResizedTables> of_adapter(const std::shared_ptr<const PeftAdapter>& adapter,
                                                         const Decoder& decoder);
  /// Null if keep() wrote nothing there.
  static std::shared_ptr<const ResizedTables> of_kept(const fs::path& folder);

  [[nodiscard]] std::int64_t rows() const { return tables_.begin()->second.shape.front(); }
  [[nodiscard]] const TensorReader& files() const { return *files_; }
  /// By the model's name for it. Null for any other tensor.
  [[nodiscard]] const StoredTensor* find(const std::string& name) const;

  /// Copies those that `spec` has, so that the run does without the adapter.
  void keep(const fs::path& folder, const ModelSpec& spec) const;

 private:
  std::shared_ptr<const TensorReader> files_;
  std::map<std::string, StoredTensor> tables_;
};

}  // namespace trainyard
