#pragma once

#include <string>
#include <vector>

#include "model/model_spec.h"
#include "weights/tensor_reader.h"

namespace trainyard {

struct Family;

/// The names that a model's tensors have in weight files. They differ from a spec's, which are transformers' names in
/// memory, by the prefix of the decoder and by Family::stored.
class FileNames {
 public:
  /// With the spec's own prefix.
  explicit FileNames(const ModelSpec& spec);
  /// With the prefix that `files` have.
  FileNames(const ModelSpec& spec, const TensorReader& files);

  /// Changes only the prefix.
  [[nodiscard]] std::string whole(const std::string& name) const;
  [[nodiscard]] std::string whole(const TensorSpec& tensor) const { return whole(tensor.name); }
  /// Applies Family::stored too. The result, one matrix or several for each expert, has the tensor's elements in order.
  [[nodiscard]] std::vector<StoredTensor> parts(const TensorSpec& tensor, const std::string& dtype) const;
  /// Returns whichever of whole() and parts() the family's published models have.
  [[nodiscard]] std::vector<StoredTensor> published(const TensorSpec& tensor, const std::string& dtype) const;

 private:
  const Family* family_ = nullptr;  ///< Null unless the model is a decoder.
  std::string body_in_spec_;
  std::string body_;
  std::string outside_body_;  ///< The prefix of the head.
};

}  // namespace trainyard
