#pragma once

#include <map>
#include <memory>
#include <string>

#include "model/model_spec.h"
#include "weights/tensor_reader.h"

namespace trainyard {

class PeftAdapter;

/// The embedding and the head of an adapter with a resized vocabulary, as after adding tokens. They replace the base
/// model's, whether or not they are trained.
class ResizedEmbeddings {
 public:
  /// Null if the adapter has the model's vocabulary size. Throws InputError if it lacks one of the two tensors.
  static std::shared_ptr<const ResizedEmbeddings> of_adapter(const std::shared_ptr<const PeftAdapter>& adapter,
                                                             const Decoder& decoder);
  /// Null if keep() wrote nothing to `folder`.
  static std::shared_ptr<const ResizedEmbeddings> of_run_copy(const fs::path& folder);

  [[nodiscard]] std::int64_t rows() const { return tensors_.begin()->second.shape.front(); }
  [[nodiscard]] const TensorReader& files() const { return *files_; }
  /// Looks a tensor up by its name in the model. Null for any other tensor.
  [[nodiscard]] const StoredTensor* find(const std::string& name) const;

  /// Copies the tensors that `spec` uses to `folder`, so that the run no longer needs the adapter.
  void keep(const fs::path& folder, const ModelSpec& spec) const;

 private:
  std::shared_ptr<const TensorReader> files_;
  std::map<std::string, StoredTensor> tensors_;
};

}  // namespace trainyard
